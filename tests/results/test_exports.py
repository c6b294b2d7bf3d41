import csv
import json
import shutil
import sys
import zipfile

import numpy as np
import pytest
import shapely

import wsiseg
from tests.results.exported import run_study
from tests.support import cli, outlines


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_csv_names_slide_and_case_and_keeps_text_as_text(run, tmp_path):
    result, blank = run_study(run, tmp_path)
    result.export(tmp_path / "a.csv", "csv")
    rows = read_csv(tmp_path / "a.csv")
    assert [float(row["x_um"]) for row in rows] == pytest.approx(result.table()["x_px"].to_numpy() / 4)
    assert {(float(row["x_px"]) < 256, row["slide"], row["case"], row["regions"]) for row in rows} == {
        (True, "'=a.svs", "012", "'+x; A-1"),
        (False, "'=a.svs", "007", "'+x"),
    }
    blank.export(tmp_path / "blank.csv", "csv", cell_radius=5)
    assert (tmp_path / "blank.csv").read_text().endswith(",slide,case,x_um,y_um,cell_area_um2,outline,cell_outline\n")


def test_qupath_cells_do_not_overlap_across_tiles_or_row_groups(large, tmp_path):
    result = large[1]
    assert len(list(result.batches(["id"]))) > 2
    result.export(tmp_path / "a.zip", "qupath", cell_radius=5)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        features = [each for name in archive.namelist() for each in json.loads(archive.read(name))["features"]]
    assert {each["properties"]["objectType"] for each in features} == {"cell"}
    cells, nuclei = (
        np.array([shapely.geometry.shape(f[key]) for f in features]) for key in ("geometry", "nucleusGeometry")
    )
    assert shapely.is_valid(cells).all() and shapely.equals(nuclei, outlines(result.table())).all()
    first, second = shapely.STRtree(cells).query(cells, "overlaps")
    assert shapely.area(shapely.intersection(cells[first], cells[second])).max(initial=0) < 0.15
    assert shapely.union_all(cells).buffer(0.02).covers(shapely.union_all(nuclei))
    assert np.median(shapely.area(cells) / shapely.area(nuclei)) > 2


def test_duplicates_are_exported_once_and_damage_spares_the_rest(run, slide, tmp_path):
    shutil.copy(slide, slide.with_name("copy.svs"))
    slide.with_name("other.svs").write_bytes(slide.read_bytes() + b"\0")
    first, _, _ = run(slide.parent)
    assert "copy.svs: exported once, as a.svs" in cli("export", cwd=tmp_path)
    assert len(list((tmp_path / "export").iterdir())) == 2
    table = first.folder / "nuclei.parquet"
    table.write_bytes(table.read_bytes()[:-99])
    printed = cli("export", "-o", "again", cwd=tmp_path, status=1)
    assert "nuclei.parquet: cannot be read" in printed and "Run the slide again" in printed
    assert [path.name[:5] for path in (tmp_path / "again").iterdir()] == ["other"]


@pytest.mark.parametrize("radius", [-1, 500, float("nan")])
def test_a_radius_that_is_none_is_refused(sample, tmp_path, radius):
    with pytest.raises(wsiseg.UsageError, match="from 0 to 50"):
        sample.export(tmp_path / "a.csv", "csv", radius)


@pytest.mark.parametrize("extra", ["anndata", "spatialdata"])
def test_a_missing_extra_is_named(sample, tmp_path, monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(wsiseg.WsisegError, match=rf"pip install '\.\[{extra}\]'"):
        sample.export(tmp_path / "a", extra)
    assert not list(tmp_path.iterdir())
