import json
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import SAMPLE, SAMPLE_TRUTH, cli, field, results_in, rows_of, start_cli, wait_for, write_svs
from wsiseg.batch.progress import live_runs


def test_help_imports_nothing_heavy():
    program = "import sys, wsiseg.cli.app; print({'numpy', 'torch', 'dask', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_night_with_bad_slides(slide, tmp_path):
    slide.with_name("b.svs").touch()
    slide.with_name("c.svs").write_bytes(slide.read_bytes()[:9000])
    write_svs(slide.with_name("d.svs"), field(256)[0])
    checked = cli("run", "slides", "--dry-run", status=1, cwd=tmp_path)
    assert "512 x 512 px, 0.25 µm/px" in checked and "2 ready, 0 done, 2 refused" in checked
    assert not (tmp_path / "results").exists()

    assert "2 done, 2 failed" in cli("run", "slides", status=1, cwd=tmp_path)
    assert [row["status"] for row in rows_of(tmp_path / "results")] == ["done", "failed", "failed", "done"]
    assert "c.svs: the file is cut short" in cli("status", cwd=tmp_path)
    assert "b.svs: failed" in (tmp_path / "results/wsiseg.log").read_text()

    report = results_in(tmp_path / "results")[0].folder / "report.html"
    page = report.read_text()
    report.unlink()
    slide.unlink()
    cli("report", cwd=tmp_path)
    assert report.read_text() == page
    cli("export", cwd=tmp_path)
    assert len(list((tmp_path / "export").glob("*.csv"))) == 2


def test_status_shows_a_running_batch(large, tmp_path):
    with start_cli("run", large[0], "-o", tmp_path, "--model", "rsnn", "--workers", 1) as process:
        wait_for(lambda: live_runs(tmp_path))
        printed = cli("status", tmp_path)
        process.terminate()
    assert "Running on" in printed and "large.svs" in printed and not live_runs(tmp_path)


def test_the_papers_pipeline(tmp_path):
    write_svs(tmp_path / "a.svs", field(384)[0])
    Image.fromarray(field(384)[1].astype("u2")).save(tmp_path / "a.png")
    cli("run", "a.svs", "--model", "rsnn", "--stain", "tile", "--refine", "--truth", ".", cwd=tmp_path)
    assert float(rows_of(tmp_path / "results")[0]["dice"]) > 0.85


@pytest.mark.parametrize("options", ["missing.svs", "--model unet", "--shard 3/2", "--mpp 0", "--no-such-option"])
def test_wrong_usage_writes_nothing(tmp_path, options):
    cli("run", SAMPLE, *options.split(), status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_evaluate_scores_a_model_or_its_results_as_run_does(sample):
    for options in ([], ["--masks", sample.folder.parent]):
        printed = cli("evaluate", SAMPLE, "--truth", SAMPLE_TRUTH.parent, "--json", *options)
        assert json.loads(printed)["images"][SAMPLE.name] == pytest.approx(sample.summary.scores)


def test_models_lists_data_licences_and_scores():
    printed = cli("models")
    assert all(words in printed for words in ("compact-open", "0.5 µm/px", "CC BY-NC-SA", "Kumar", "monuseg-test"))


def test_real_slides(shared, tmp_path):
    slides = ["CMU-1-Small-Region.svs", "OS-1-detail.ome.tif", "instanseg-HE_example.tif", "luna-1065626.svs"]
    slides = [shared / "slides" / name for name in (*slides, "small.svs", "CMU-1-Small-Region.jpeg.tiff")]
    cli("run", *slides, "--mpp", 0.499, "-o", tmp_path)
    copy, skin, carcinoma, lymphoid, ihc, glass = (result.summary for result in results_in(tmp_path))
    assert copy.nuclei == pytest.approx(skin.nuclei, rel=0.05) and glass.status == "empty"
    assert carcinoma.figures["median_area_um2"] > 1.5 * lymphoid.figures["median_area_um2"] and lymphoid.nuclei > 5000
    assert ihc.assay == "ihc" and ihc.nuclei > 500 and not (skin.flags | carcinoma.flags | lymphoid.flags)
