import csv
import json

import numpy as np
import pytest
import shapely
from PIL import Image

from tests.support import cli, field, rows_of, scores, write_annotations
from wsiseg.evaluation.scores import SCORES
from wsiseg.geometry import Box
from wsiseg.results.verdicts import read_verdicts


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
    expected = scores(field()[1], result.mask()[:])
    assert {name: result.summary.scores[name] for name in expected} == pytest.approx(expected)
    assert not result.summary.flags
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


def test_points_give_counts_and_the_places_of_errors(run, slide, tmp_path):
    [first] = run(slide)
    found = first.table(["x_px", "y_px", "cell_type"]).to_pylist()
    rows = [f"{row['x_px'] + 4},{row['y_px']},{row['cell_type'] or ''}" for row in found[2:] if row["x_px"] < 500]
    (tmp_path / "a.csv").write_text("\n".join(["x,y,class", *rows, rows[0]]))
    (tmp_path / "index.csv").write_text("image,points\nslides/a.svs,a.csv\n")
    [result] = run(tmp_path / "index.csv")
    counts = [result.summary.scores[name] for name in ("hits", "misses", "false_nuclei")]
    assert counts == [len(rows), 1, len(found) - len(rows)] and "aji" not in result.summary.scores
    verdicts = read_verdicts(result.folder).to_pylist()
    assert {row["id"] for row in verdicts if row["kind"] == "false"} >= {1, 2}
    assert [row["x_px"] for row in verdicts if row["kind"] == "miss"] == [found[2]["x_px"] + 4]
    printed = json.loads(cli("evaluate", tmp_path, "--masks", tmp_path / "results", "--json"))
    assert printed["pooled"]["detection_f1"] == result.summary.scores["detection_f1"]
    assert printed["confusion"] == result.summary.confusion


def test_a_missed_nucleus_keeps_its_outline(run, slide, tmp_path):
    labels = run(slide)[0].mask()[:]
    labels[100:140, 200:230] = 999
    (tmp_path / "truth").mkdir()
    Image.fromarray(labels.astype(np.uint16)).save(tmp_path / "truth/a.png")
    [result] = run(slide, truth=tmp_path / "truth")
    [miss] = [row for row in read_verdicts(result.folder, Box(215, 120, 216, 121)).to_pylist() if row["id"] is None]
    assert shapely.from_wkb(miss["outline"]).bounds == (200.5, 100.5, 229.5, 139.5)
    assert result.summary.scores["hits"] + result.summary.scores["misses"] == len(np.unique(labels)) - 1
