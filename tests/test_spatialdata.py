"""`make test-all` runs these in an environment that has the extra, squidpy and napari's reader."""

import numpy as np
import pytest
import shapely

import wsiseg
from tests.results.exported import run_study
from tests.support import outlines

spatialdata = pytest.importorskip("spatialdata", reason="needs the spatialdata extra")


@pytest.mark.parametrize(("radius", "annotated"), [(None, "nuclei"), (5, "cells")])
def test_a_box_in_micrometres_gives_its_shapes_and_rows(sample, tmp_path, radius, annotated):
    sample.export(tmp_path / "a.zarr", "spatialdata", radius)
    data, table = spatialdata.read_zarr(tmp_path / "a.zarr"), sample.table()
    assert shapely.equals(data["nuclei"].geometry, shapely.transform(outlines(table), lambda xy: xy / 4)).all()
    assert list(data["nuclei"].index) == table["id"].to_pylist()
    part = spatialdata.bounding_box_query(data, ("x", "y"), [250, 250], [350, 400], "global")
    touching = data[annotated].index[data[annotated].intersects(shapely.box(250, 250, 350, 400))]
    assert sorted(part["table"].obs["id"]) == sorted(part[annotated].index) == list(touching) and len(touching) > 20


def test_an_export_is_replaced_but_not_what_was_added_to_it(run, tmp_path):
    result, blank = run_study(run, tmp_path)
    blank.export(tmp_path / "a.zarr", "spatialdata", 5)
    assert spatialdata.read_zarr(tmp_path / "a.zarr")["table"].n_obs == 0
    result.export(tmp_path / "a.zarr", "spatialdata")
    data = spatialdata.read_zarr(tmp_path / "a.zarr")
    assert set(data["table"].obs["case"]) == {"007", "012"}
    data["mine"] = data["nuclei"][:3]
    data.write_element("mine")
    with pytest.raises(wsiseg.SlideError, match="holds shapes/mine"):
        result.export(tmp_path / "a.zarr", "spatialdata")


def test_squidpy_builds_a_neighbour_graph(sample, tmp_path):
    import anndata
    import squidpy
    from scipy.spatial import KDTree

    sample.export(tmp_path / "a.h5ad", "anndata")
    data = anndata.read_h5ad(tmp_path / "a.h5ad")
    squidpy.gr.spatial_neighbors_radius(data, radius=20)
    pairs = KDTree(np.c_[sample.table()["x_px"], sample.table()["y_px"]] / 4).query_pairs(20)
    assert data.obsp["spatial_connectivities"].nnz == 2 * len(pairs) > 0


def test_napari_opens_the_mask_as_labels_and_writes_nothing(sample):
    from napari_ome_zarr import napari_get_reader

    before = set(sample.folder.parent.iterdir())
    [(levels, options, kind)] = napari_get_reader(str(sample.folder / "nuclei.ome.zarr"))()
    assert kind == "labels" and list(options["scale"]) == [0.25, 0.25]
    assert np.array_equal(np.asarray(levels[0]), sample.mask()[:])
    assert set(sample.folder.parent.iterdir()) == before
