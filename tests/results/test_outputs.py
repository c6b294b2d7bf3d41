import json
import zipfile

import geopandas
import numpy as np
import pyarrow as pa
import pytest
import shapely
import yaozarrs
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

from tests.support import field, outlines, shapes_from, write_annotations, write_leica, write_ome, write_svs
from wsiseg.geometry import Box
from wsiseg.measurements.grading import Grading
from wsiseg.results import mask
from wsiseg.results.geojson import write_geojson
from wsiseg.results.spreadsheet import as_text
from wsiseg.results.table import public_table
from wsiseg.segmentation.table import CARRIED, numbered, with_shapes


def members(path):
    with zipfile.ZipFile(path) as archive:
        assert all(name.endswith(".geojson") for name in archive.namelist())
        return [json.loads(archive.read(name))["features"] for name in archive.namelist()]


def nuclei_of(labels):
    carried = pa.record_batch([pa.nulls(labels.max(), field.type) for field in CARRIED], CARRIED)
    return numbered(with_shapes(carried, shapes_from(labels), (1.0, 1.0)), 1)


def test_mask_table_and_outlines_hold_the_same_nuclei(sample):
    table, labels, [features] = sample.table(), sample.mask()[:], members(sample.folder / "nuclei.geojson.zip")
    ids = list(range(1, sample.summary.nuclei + 1))
    assert table["id"].to_pylist() == [int(f["properties"]["name"]) for f in features] == ids
    assert np.bincount(labels.ravel())[1:] / 16 == pytest.approx(table["area_um2"].to_numpy())
    assert labels[table["y_px"].to_numpy().astype(int), table["x_px"].to_numpy().astype(int)].tolist() == ids
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert shapely.is_valid(polygons).all() and shapely.equals(polygons, outlines(table)).all()
    assert shapely.area(polygons).sum() == pytest.approx(np.count_nonzero(labels), rel=0.02)


def test_features_keep_qupaths_rules(sample):
    types = sample.table()["cell_type"].to_pylist()
    for feature, cell_type in zip(members(sample.folder / "nuclei.geojson.zip")[0], types, strict=True):
        [ring], properties = feature["geometry"]["coordinates"], feature["properties"]
        assert ring[0] == ring[-1] and "id" not in feature and properties["objectType"] == "detection"
        assert properties["classification"]["name"] == (cell_type or "Nucleus")
        assert len(properties["classification"]["color"]) == 3
        assert (
            properties["measurements"]["Area \u00b5m^2"] > 0
            and np.isfinite([*properties["measurements"].values()]).all()
        )


def test_other_tools_read_the_outputs(sample):
    store = sample.folder / "nuclei.ome.zarr"
    yaozarrs.validate_zarr_store(str(store))
    node = next(Reader(parse_url(store))())
    assert node.data[0].dtype == np.int32 and node.data[0].shape == (2048, 2048)
    assert [steps[0]["scale"] for steps in node.metadata["coordinateTransformations"]] == [[0.25, 0.25], [0.5, 0.5]]
    frame = geopandas.read_parquet(sample.folder / "nuclei.parquet")
    assert frame.geometry.centroid.x.to_numpy() == pytest.approx(frame.x_px, abs=1)


@settings(max_examples=15)
@given(st.integers(3, 300), st.integers(3, 300))
def test_each_level_thins_out_level_0(tmp_path_factory, height, width):
    labels = (np.arange(height)[:, None] // 7 * -(-width // 9) + np.arange(width) // 9 + 1).astype(np.int32)
    store, canvas = tmp_path_factory.mktemp("mask"), Box(0, 0, width, height)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mask, "CHUNK_PX", 32)
        patch.setattr(mask, "PAINTED_LEVELS", 2)
        mask.create_store(store, canvas, (1, 1))
        for block in canvas.cells(64):
            mask.write_block(store, canvas, block, nuclei_of(labels))
        mask.write_coarse_levels(store, canvas)
    for name, level in zarr.open_group(store, mode="r").arrays():
        assert np.array_equal(level[:], labels[:: 2 ** int(name), :: 2 ** int(name)])


def test_more_than_65535_nuclei(tmp_path):
    labels = np.arange(1, 260**2 + 1, dtype=np.int32).reshape(260, 260).repeat(2, 0).repeat(2, 1)
    nuclei, canvas = nuclei_of(labels), Box(0, 0, 520, 520)
    mask.create_store(tmp_path, canvas, (1, 1))
    mask.write_block(tmp_path, canvas, canvas, nuclei)
    assert np.array_equal(zarr.open_array(tmp_path / "0")[:], labels)
    write_geojson(
        tmp_path / "a.zip", public_table(nuclei, "he", Grading((0.2, 0.4, 0.6), "nucleus")).to_batches(9000), (0, 0)
    )
    assert list(map(len, members(tmp_path / "a.zip"))) == [25_000, 25_000, 17_600]


def test_only_qupaths_coordinates_are_shifted_by_the_scan_bounds(run, tmp_path):
    slide = write_leica(tmp_path / "a.scn", field(300, 2)[0], (3000, 2000), (1700, 900))
    write_annotations(tmp_path / "roi/a.geojson", (shapely.box(0, 0, 200, 300), {}))
    [result] = run(slide, roi=tmp_path / "roi")
    x = result.table()["x_px"].to_numpy()
    assert result.summary.geojson_offset_px == (1700, 900) and 1700 < x.min() < 1720 and 1890 < x.max() <= 1900
    first = members(result.folder / "nuclei.geojson.zip")[0][0]["geometry"]["coordinates"][0]
    assert np.array_equal(np.add(first, (1700, 900)), outlines(result.table())[0].exterior.coords)


@pytest.mark.parametrize("size", [1, 16, 700])
def test_glass_gives_valid_empty_outputs(run, tmp_path, size):
    [result] = run(write_ome(tmp_path / "a.tif", np.full((size, size, 3), 245, np.uint8)))
    assert (result.summary.status, len(result.table()), result.mask().nchunks_initialized) == ("empty", 0, 0)
    assert members(result.folder / "nuclei.geojson.zip") == [[]]


def test_free_text_metadata_reaches_no_output(run, tmp_path):
    [result] = run(write_svs(tmp_path / "a.svs", field()[0], note="|Patient = CONFIDENTIAL"))
    assert result.summary.nuclei
    assert not any(b"CONFIDENTIAL" in p.read_bytes() for p in (tmp_path / "results").rglob("*") if p.is_file())


@given(st.sampled_from("=+-@\t\r"), st.text())
def test_no_cell_becomes_a_formula(start, rest):
    assert as_text(f"{start}A{rest}") == f"'{start}A{rest}" and as_text("-1.5") == "-1.5"
