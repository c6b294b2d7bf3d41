import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.made_up import features, random_nuclei, write_tiles
from tests.support import outlines
from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Box
from wsiseg.results.geojson import write_geojson
from wsiseg.results.table import open_table

CANVAS = Box(0, 0, 3000, 3000)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The same nuclei in today's table, and in one as format 1 had it."""
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    table = write_tiles(folder / "new.parquet", [random_nuclei(rng, 400, tile) for tile in CANVAS.cells(1000)])
    pq.write_table(table.read(["id", "x_px", "y_px", "outline"]), folder / "old.parquet", row_group_size=1000)
    return table, open_table(folder / "old.parquet")


@given(st.integers(-200, 3100), st.integers(-200, 3100), st.integers(1, 1500), st.integers(1, 1500))
def test_a_box_gives_the_nuclei_that_reach_into_it(tables, left, top, width, height):
    box, polygons = Box(left, top, left + width, top + height), outlines(tables[0].read(["outline"]))
    expected = np.flatnonzero(shapely.intersects(polygons, shapely.box(*box).buffer(-0.01))) + 1
    for table in tables:
        assert table.within(box, ["id"]).to_pydict() == {"id": expected.tolist()}


def test_geopandas_reads_a_box(tables):
    table, box = tables[0], (900.5, 100.5, 1400.5, 700.5)
    assert pq.read_metadata(table.path).num_row_groups == 3
    assert geopandas.read_parquet(table.path, bbox=box).id.tolist() == table.within(Box(*box))["id"].to_pylist()


def test_a_column_that_format_1_lacks_is_null(tables):
    rows = tables[1].within(CANVAS, ["cell_type"])
    assert len(rows) == rows["cell_type"].null_count == 3600
    with pytest.raises(UsageError, match="has no column aera"):
        tables[1].read(["aera"])


def test_a_truncated_table_is_named(tables, tmp_path):
    (tmp_path / "cut.parquet").write_bytes(tables[0].path.read_bytes()[:5000])
    with pytest.raises(SlideError, match=r"cut\.parquet: cannot be read"):
        open_table(tmp_path / "cut.parquet")


@pytest.mark.parametrize("assay", ["he", "ihc"])
def test_qupaths_classes_and_measurements(tmp_path, assay):
    names = {"immune": ["immune"], 'Tumor: "odd"\none': ["Tumor", '"odd" one']}
    nuclei = random_nuclei(np.random.default_rng(0), 50, CANVAS, tuple(names), assay)
    table = write_tiles(tmp_path / "a.parquet", [nuclei], assay=assay)
    write_geojson(tmp_path / "a.zip", table.batches(), (0, 0), tuple(names))
    for feature, row in zip(features(tmp_path / "a.zip"), table.read().to_pylist(), strict=True):
        named, measurements = feature["properties"]["classification"], feature["properties"]["measurements"]
        grade = [] if assay == "he" else [["Negative", "1+", "2+", "3+"][row["positivity"]]]
        assert (named.get("names") or [named["name"]]) == names[row["cell_type"]] + grade and len(named["color"]) == 3
        assert measurements.get("DAB: Mean") == pytest.approx(row["dab_mean"], abs=1e-3)
        assert measurements.get("Eosin: Mean") == pytest.approx(row["eosin_mean"], abs=1e-3)


def test_length_is_what_qupath_measures(sample):
    for feature in features(sample.folder / "nuclei.geojson.zip"):
        length_um = shapely.geometry.shape(feature["geometry"]).length * sample.summary.mpp
        assert feature["properties"]["measurements"]["Length µm"] == pytest.approx(length_um, abs=1e-3)
