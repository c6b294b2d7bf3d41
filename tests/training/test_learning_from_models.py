import numpy as np
import pytest
import safetensors.torch
import torch

from tests.support import field
from wsiseg import UsageError
from wsiseg.models.card import find_model
from wsiseg.models.networks import NETWORKS
from wsiseg.nuclei.stain import optical_density
from wsiseg.training.example import Example
from wsiseg.training.learner import Learner, Tutor
from wsiseg.training.pretrained import PARTS, load_pretrained
from wsiseg.training.recipe import Recipe
from wsiseg.training.train import Trainer

RGB, TRUTH = field(256, 2)
INPUTS = torch.tensor(np.dstack([optical_density(RGB), np.zeros(TRUTH.shape, np.float32)])).permute(2, 0, 1)[None]


@pytest.mark.parametrize("zoom", [1, 1.25])
@pytest.mark.parametrize("step", range(4))
def test_a_lesson_is_the_same_whichever_way_the_teacher_looks(zoom, step):
    teacher = Learner.of(find_model("compact"))
    targets, types = Tutor(teacher, zoom, torch.device("cpu")).lesson(INPUTS, step)
    maps, _ = teacher(INPUTS)
    inside = maps[0, 0] > 1
    assert ((targets[0, 0] > 0.5).numpy() == (TRUTH > 0)).mean() > 0.93
    assert (targets[0, 1:3] - maps[0, 1:3])[:, inside].abs().median() < 0.05
    assert types.shape == (1, 4, len(TRUTH) // 4, len(TRUTH) // 4) and 0.8 < types.sum(1).max() <= 1.001


def test_a_slim_network_starts_from_the_first_channels_of_a_wide_one():
    slim, wide = Learner(NETWORKS["compact-slim"](), 4), Learner.of(find_model("compact-open"))
    load_pretrained(slim, "compact-open")
    assert torch.equal(slim.network.stem[0].weight, wide.network.stem[0].weight[:16])
    assert torch.equal(slim.classifier.weight, wide.classifier.weight)


@pytest.mark.parametrize("name", ["compact", "dsredn", "kfcm"])
def test_a_model_that_is_too_small_or_of_another_kind_is_no_start(name):
    with pytest.raises(UsageError, match="larger model"):
        load_pretrained(Learner(NETWORKS["precise"](), 4), name)


def test_a_resnet_starts_from_a_file_in_timms_layout(tmp_path):
    source, learner = NETWORKS["precise-resnet"](), Learner(NETWORKS["precise-resnet"](), 0)
    stored = {f"bn1.{part}": value for part, value in source.stem[1].state_dict().items()}
    for stage, layers in enumerate(source.encoder, 1):
        for index, block in enumerate(layers[-2:]):
            for name, value in block.state_dict().items():
                layer, _, part = name.rpartition(".")
                stored[f"layer{stage}.{index}.{PARTS[layer]}.{part}"] = value
    safetensors.torch.save_file(stored, path := tmp_path / "resnet.safetensors")
    with pytest.raises(UsageError, match="conv1"):
        load_pretrained(learner, str(path))
    safetensors.torch.save_file(stored | {"conv1.weight": torch.ones(64, 3, 7, 7)}, path)
    load_pretrained(learner, str(path))
    assert all(map(torch.equal, learner.network.encoder.parameters(), source.encoder.parameters()))
    assert learner.network.stem[0].weight[0, :, 0, 0].tolist() == [-2, -2, -2, 0]


def test_a_teacher_teaches_what_the_labels_get_wrong(tmp_path):
    """The labels say that there is one nucleus, and all is left to the teacher."""
    labels = (TRUTH.max() == TRUTH).astype(np.int32)
    examples = [Example(split, ".", RGB, labels, 0.5, split=split) for split in ("train", "validation")]
    plain = {"jitter": False, "brown_share": 0, "artefact_share": 0}
    recipe = Recipe(
        architecture="compact-slim", teacher="compact", teacher_share=1, steps=60, batch=4, crop=64, **plain
    )
    model = Trainer(recipe, None, "cpu", False, lambda _: None).train(examples, tmp_path / "m.safetensors")
    maps, _ = Learner.of(model).eval()(INPUTS)
    assert (maps[0, 0] > 0).numpy()[TRUTH > 0].mean() > 0.4
