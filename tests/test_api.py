import csv
import importlib.util

import numpy as np
import pytest
import shapely

import wsiseg
from tests.support import field, outlines, scores, write_ome


def test_an_array_gives_the_nuclei_of_a_run(run, tmp_path):
    rgb, truth = field()
    found = wsiseg.segment(rgb, 0.25)
    [result] = run(write_ome(tmp_path / "a.ome.tif", rgb))
    assert scores(truth, found.labels)["f1"] > 0.9
    assert np.array_equal(found.labels, result.mask()[:]) and found.table.equals(result.table())


@pytest.mark.parametrize("image", [np.zeros((9, 9), np.uint8), np.zeros((3, 9, 9), np.uint8), np.ones((9, 9, 3))])
def test_an_unfit_array_is_refused(image):
    with pytest.raises(wsiseg.WsisegError, match="RGB"):
        wsiseg.segment(image, 0.25)


def test_the_table_as_csv(sample, tmp_path):
    wsiseg.open_result(sample.folder).to_csv(tmp_path / "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["x_px"]) for row in rows] == sample.table()["x_px"].to_pylist()
    assert shapely.equals(shapely.from_wkt([row["outline"] for row in rows]), outlines(sample.table())).all()


def test_a_failed_slide_says_why_it_has_no_table(run, tmp_path):
    (tmp_path / "a.svs").touch()
    with pytest.raises(wsiseg.SlideError, match="the file is empty"):
        run(tmp_path / "a.svs")[0].table()


@pytest.mark.skipif(bool(importlib.util.find_spec("tiatoolbox")), reason="the extra is installed")
def test_without_the_extra_it_is_named(sample, run, tmp_path):
    with pytest.raises(wsiseg.WsisegError, match=r"pip install '\.\[tiatoolbox\]'"):
        sample.to_tiatoolbox(tmp_path / "a.db")
    (tmp_path / "a.jp2").write_bytes(b"not read")
    assert "wsiseg[tiatoolbox]" in run(tmp_path / "a.jp2")[0].summary.message
