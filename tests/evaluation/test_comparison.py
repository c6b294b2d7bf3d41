import csv

import numpy as np
import pytest
import shapely
from PIL import Image

from tests.support import field, rows_of, scores, write_annotations
from wsiseg.evaluation.scores import SCORES


def test_the_sample_is_scored(sample):
    [row] = rows_of(sample.folder.parent)
    assert sample.summary.scores["aji"] > 0.8 and sample.summary.scores["true_nuclei"] == 561
    assert all(float(row[name]) == sample.summary.scores[name] for name in SCORES)


def test_truth_given_later_scores_without_segmenting_again(run, slide, tmp_path):
    [first] = run(slide)
    written = (first.folder / "nuclei.parquet").stat().st_mtime_ns
    (tmp_path / "truth").mkdir()
    assert "no matching file" in run(slide, truth=tmp_path / "truth")[0].summary.flags["not scored"]
    Image.fromarray(field()[1].astype(np.uint16)).save(tmp_path / "truth/A.PNG")
    [result] = run(slide, truth=tmp_path / "truth")
    assert result.summary.scores == pytest.approx(scores(field()[1], result.mask()[:])) and not result.summary.flags
    assert (first.folder / "nuclei.parquet").stat().st_mtime_ns == written


def test_regions_get_the_nuclei_of_a_whole_run(run, slide, tmp_path):
    regions = {"=disc": shapely.Point(350, 350).buffer(120), "corner": shapely.box(0, 0, 220, 220)}
    write_annotations(tmp_path / "roi/a.geojson", *((polygon, {"name": name}) for name, polygon in regions.items()))
    whole, [result] = run(slide, "whole")[0].table(), run(slide, roi=tmp_path / "roi")
    expected = {name: shapely.contains_xy(p, whole["x_px"], whole["y_px"]).sum() for name, p in regions.items()}
    assert {region.name: region.nuclei for region in result.summary.regions} == expected
    assert result.table()["region"].to_pylist().count("=disc") == expected["=disc"] > 10
    rows = list(csv.DictReader((result.folder / "regions.csv").read_text().splitlines()))
    assert rows[0]["region"] == "'=disc" and float(rows[1]["region_mm2"]) == pytest.approx(0.055**2)


@pytest.mark.parametrize(("name", "words"), [("b", "no matching file"), ("a", "lies off a.svs")])
def test_missing_or_misplaced_regions_fail_the_slide(run, slide, tmp_path, name, words):
    write_annotations(tmp_path / f"roi/{name}.geojson", (shapely.box(900, 900, 990, 990), {}))
    [result] = run(slide, roi=tmp_path / "roi")
    assert result.summary.status == "failed" and words in result.summary.message
