"""Ordinary files that are easily misread. All show one tissue, some of them 1,024 px further right."""

import runpy

import numpy as np
import pytest
from scipy.spatial import KDTree


def centres(result):
    xy = np.array(result.table(["x_px", "y_px"]).columns).T
    return xy - (1024 * (xy[:, 0].min() > 1000), 0)


def test_each_gives_the_nuclei_and_tissue_of_the_control(shared, run, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for write in runpy.run_path(str(shared / "odd_slides.py"))["CASES"]:
        write(folder)
    results = {result.summary.slide: result for result in run(folder, mpp=0.25)}
    control = results.pop("control.tif")
    known = KDTree(centres(control))
    assert len(results) >= 19
    for name, result in results.items():
        summary = result.summary
        assert (summary.status, summary.flags) == ("done", control.summary.flags), name
        assert summary.nuclei == pytest.approx(control.summary.nuclei, rel=0.04), name
        assert summary.figures["tissue_mm2"] == pytest.approx(control.summary.figures["tissue_mm2"], rel=0.02), name
        assert (known.query(centres(result))[0] < 4).mean() > 0.9, name
