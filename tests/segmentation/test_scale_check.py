import cv2
import pytest

from tests.support import write_ome
from wsiseg.results.flags import Seriousness, explain


@pytest.fixture
def rgb(shared):
    """At 0.25 µm/px."""
    return cv2.imread(shared / "nuclei/tnbc/images/09_1.png", cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize("claimed", [0.125, 0.5])
def test_a_size_that_is_off_by_two_is_flagged_with_the_likely_one(run, tmp_path, rgb, claimed):
    [result] = run(write_ome(tmp_path / "a.tif", rgb, (claimed, claimed)), model="kfcm")
    flag = explain(result.summary.flags)[0]
    assert result.summary.status != "failed" and (flag.name, flag.seriousness) == ("pixel size", Seriousness.SERIOUS)
    assert "about 0.25 µm/px" in flag.cause and "manifest" in flag.remedy and flag.remedy not in flag.cause


def test_a_size_that_is_off_by_four_fails_unless_a_manifest_gives_it(run, tmp_path, rgb):
    path = write_ome(tmp_path / "a.tif", rgb, (1, 1))
    assert "pixel size" not in run(path, "right", mpp=0.25)[0].summary.flags
    wrong = run(path, "wrong", mpp=1)[0].summary
    assert wrong.status == "failed" and "about 0.25 µm/px, not 1" in wrong.message
    (tmp_path / "slides.csv").write_text("slide,mpp\na.tif,1\n")
    obeyed = run(tmp_path / "slides.csv", "obeyed")[0].summary
    assert obeyed.status == "done" and "pixel size" in obeyed.flags


def test_a_low_power_scan_that_is_given_as_40x_fails(run, shared):
    summary = run(shared / "slides/tcga-cr-7395-01a-01-ts1.svs", mpp=0.25)[0].summary
    assert summary.status == "failed" and "µm/px, not 0.25" in summary.message
