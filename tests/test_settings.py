import pytest

from wsiseg import UsageError
from wsiseg.settings import Settings, load


def test_options_override_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('\ufeffmodel = "kfcm"\ntile-size = 512\nshard = "2/3"\n[jobs]\nqueue = "gpu"\n')
    settings = load(Settings, tmp_path / "c.toml", {"model": "rsnn", "tile_size": None})
    assert (settings.model, settings.tile_size, settings.shard, settings.jobs.queue) == ("rsnn", 512, (2, 3), "gpu")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("refien = true", "c.toml: refien: no such setting; did you mean refine"),
        ("[jobs]\nqeueu = 'a'", "jobs.qeueu: no such setting"),
        ("shard = '0/2'", "I from 1 to N"),
        ("mpp = 1000", "mpp"),
        ("model = compact", "must be TOML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load(Settings, tmp_path / "c.toml", {})
