"""`make test-all` runs these in an environment that has the extra."""

import numpy as np
import pytest

from tests.results.exported import run_study

anndata = pytest.importorskip("anndata", reason="needs the anndata extra")


def test_slides_are_read_back_and_concatenated(run, sample, tmp_path):
    results = [*run_study(run, tmp_path), sample]
    for number, result in enumerate(results):
        result.export(tmp_path / f"{number}.h5ad", "anndata", cell_radius=5)
    parts = [anndata.read_h5ad(tmp_path / f"{number}.h5ad") for number in range(3)]
    data, table = parts[0], results[0].table()
    assert np.array_equal(data[:, "area_um2"].X.ravel(), table["area_um2"]) and "dab_mean" not in data.var_names
    assert np.allclose(data.obsm["spatial"], np.c_[table["x_px"], table["y_px"]] / 4)
    assert set(data.obs["slide"]) == {"=a.svs"} and set(data.obs["case"]) == {"007", "012"}
    assert list(data.obs["cell_type"].cat.categories) == list(results[0].summary.types)
    assert (data.obs["cell_area_um2"].to_numpy() > table["area_um2"].to_numpy()).all()
    study = anndata.concat(parts)
    assert study.obs_names.is_unique and study.n_obs == sum(result.summary.nuclei for result in results)
