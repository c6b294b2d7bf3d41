"""Slides whose figures are known, through `wsiseg run`."""

import cv2
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import shapely
from scipy.spatial import KDTree

from tests.made_up import features
from tests.support import field, outlines, write_annotations, write_ome, write_svs
from wsiseg.measurements.staining import DAB, EOSIN, HAEMATOXYLIN
from wsiseg.models.card import find_model, write_model
from wsiseg.slides.slide import View

SPACING_PX, MARGIN_PX, SIDE = 24, 90, 28
CENTRES = MARGIN_PX + SPACING_PX * (np.indices((SIDE, SIDE)).reshape(2, -1).T + 0.5)
DAB_BY_GRADE = np.array([0, 0.32, 0.53, 1.0])


def write_lattice(path, radii, second, in_nuclei, around):
    """Discs 12 µm apart on a square of tissue, with amounts of a second stain in each and around them."""
    size = 2 * MARGIN_PX + SIDE * SPACING_PX
    labels, tissue = np.zeros((size, size), np.int32), np.zeros((size, size))
    tissue[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX] = 1
    for label, (centre, radius) in enumerate(zip(CENTRES.astype(int).tolist(), radii.tolist(), strict=True), 1):
        cv2.circle(labels, centre, radius, label, -1)
    grain = 1 + 0.3 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=labels.shape), (0, 0), 1)
    haematoxylin = np.where(labels, 0.55 * grain, 0.07 * tissue)
    amount = np.where(labels, np.r_[0, in_nuclei][labels], around * tissue)
    density = haematoxylin[..., None] * HAEMATOXYLIN + amount[..., None] * second
    return write_ome(path, np.rint(235 * 10**-density).astype(np.uint8), (0.5, 0.5)), np.bincount(labels.ravel())[1:]


def forbid_reading(monkeypatch):
    monkeypatch.setattr(View, "read", lambda *_: pytest.fail("The slide was read."))


def test_density_pleomorphism_and_spacing(run, tmp_path):
    radii = np.where(np.arange(SIDE**2) % 3, 6, 9)
    slide, areas = write_lattice(tmp_path / "a.tif", radii, EOSIN, np.full(SIDE**2, 0.1), 0.3)
    [result] = run(slide)
    figures, mm2 = result.summary.figures, (SIDE * 0.012) ** 2
    assert result.summary.nuclei == SIDE**2 and result.summary.assay == "he"
    assert figures["tissue_mm2"] == pytest.approx(mm2, rel=0.02)
    assert figures["nuclei_per_mm2"] == pytest.approx(SIDE**2 / figures["tissue_mm2"], rel=1e-5)
    assert figures["area_cv"] == pytest.approx(areas.std() / areas.mean(), rel=0.1)
    assert figures["median_neighbour_um"] == pytest.approx(12, abs=0.2)
    assert figures["positive_percent"] is None and figures["h_score"] is None


@pytest.fixture(scope="module")
def stained(tmp_path_factory):
    """(a slide that is browner towards one corner, its nuclei's grades)."""
    rng = np.random.default_rng(0)
    grades = rng.integers(1, 4, SIDE**2) * (rng.random(SIDE**2) < 0.9 - CENTRES.sum(1) / 1900)
    path = tmp_path_factory.mktemp("ihc") / "a.tif"
    return write_lattice(path, np.full(SIDE**2, 8), DAB, DAB_BY_GRADE[grades], 0.02)[0], grades


@pytest.fixture(scope="module")
def all_epithelial(tmp_path_factory):
    """`compact`, made to take every disc for epithelium."""
    model, path = find_model("compact"), tmp_path_factory.mktemp("model") / "m.safetensors"
    card = model.card.model_copy(update={"ihc_shifts": (50, 0, 0, 0)})
    write_model(path, safetensors.numpy.load_file(model.path), card, model.program)
    return path


@pytest.mark.parametrize("tile_size", [200, 2048])
def test_known_dab_gives_back_its_index_h_score_and_hot_spot(run, stained, all_epithelial, tile_size):
    [result], grades = run(stained[0], tile_size=tile_size, model=all_epithelial), stained[1]
    summary, nuclei = result.summary, result.table().to_pandas()
    true = KDTree(CENTRES).query(nuclei[["x_px", "y_px"]])[1]
    assert summary.assay == "ihc" and not summary.flags.get("DAB outside nuclei") and sorted(true) == [*range(SIDE**2)]
    assert np.array_equal(nuclei.positivity, grades[true]) and nuclei.eosin_mean.isna().all()
    assert summary.figures["positive_percent"] == pytest.approx(100 * (grades > 0).mean(), abs=1e-3)
    assert summary.figures["h_score"] == pytest.approx(100 * grades.mean(), abs=1e-3)

    cells = true[nuclei.cell_type == "epithelial"]
    hottest = (grades[cells] > 0)[KDTree(CENTRES[cells]).query(CENTRES[cells], 500)[1]].mean(1).max()
    assert summary.figures["hot_spot_percent"] == pytest.approx(100 * hottest, abs=1)
    *_, circle = features(result.folder / "nuclei.geojson.zip")
    assert circle["properties"]["measurements"]["Positive %"] == summary.figures["hot_spot_percent"]
    centre = shapely.geometry.shape(circle["geometry"]).centroid
    assert (centre.x, centre.y) == pytest.approx((summary.hot_spot.x_px, summary.hot_spot.y_px), abs=0.1)
    assert centre.x + centre.y < CENTRES.sum(1).mean()


def test_other_thresholds_need_no_slide(run, stained, monkeypatch, tmp_path):
    [first], grades = run(stained[0]), stained[1]
    forbid_reading(monkeypatch)
    [result] = run(stained[0], dab_thresholds=(0.4, 0.7, 2))
    assert result.summary.figures["h_score"] == pytest.approx(100 * (grades - 1).clip(0).mean(), abs=1e-3)
    assert pd.read_csv(tmp_path / "results/cases.csv").h_score.item() == result.summary.figures["h_score"]
    assert '"3+"' not in str(features(result.folder / "nuclei.geojson.zip")).replace("'", '"')
    assert run(stained[0], dab_in="ring")[0].summary.figures["positive_percent"] == 0
    assert run(stained[0])[0].summary.figures == first.summary.figures


def test_dab_in_the_cytoplasm_is_flagged_and_can_be_scored_in_the_ring(run, tmp_path):
    slide, _ = write_lattice(tmp_path / "a.tif", np.full(SIDE**2, 7), DAB, np.zeros(SIDE**2), 0.3)
    assert "--dab-in ring" in run(slide)[0].summary.flags["DAB outside nuclei"]
    [ring] = run(slide, dab_in="ring")
    assert "DAB outside nuclei" not in ring.summary.flags and ring.summary.figures["grade_1_percent"] > 99


def test_a_membrane_marker_is_flagged(run, shared):
    assert "DAB outside nuclei" in run(shared / "slides/luna-1065626.svs")[0].summary.flags


def test_redrawn_regions_give_what_a_new_run_would(run, tmp_path, monkeypatch):
    slide, roi = write_svs(tmp_path / "a.svs", field(400, 2)[0], 0.5), tmp_path / "roi/a.geojson"
    whole, small = shapely.box(0, 0, 400, 400), shapely.Point(250, 220).buffer(110)
    drawings = [
        [(whole, {"name": "first"})],
        [(whole, {"name": "renamed"}), (small, {"classification": {"name": "Necrosis"}})],
        [(small, {"name": "shrunk"})],
        [(small.buffer(30), {"name": "grown again"})],
    ]
    for number, drawing in enumerate(drawings):
        write_annotations(roi, *drawing)
        [fresh] = run(slide, f"fresh-{number}", roi=roi.parent)
        with monkeypatch.context() as patch:
            if number:
                forbid_reading(patch)
            [kept] = run(slide, roi=roi.parent)
        # The network sees a smaller window in a new run, which can move its probabilities a little.
        pd.testing.assert_frame_equal(kept.table().to_pandas(), fresh.table().to_pandas(), atol=0.01)
        assert np.array_equal(kept.mask()[:], fresh.mask()[:]) and kept.summary.nuclei
        pd.testing.assert_series_equal(*(pd.Series(each.summary.figures) for each in (kept, fresh)), rtol=1e-3)
        pd.testing.assert_frame_equal(*(pd.read_csv(each.folder / "regions.csv") for each in (kept, fresh)), rtol=1e-3)
        exported = [shapely.geometry.shape(each["geometry"]) for each in features(kept.folder / "nuclei.geojson.zip")]
        assert shapely.equals(exported, outlines(fresh.table())).all()
        assert [region.name for region in kept.regions()] == pd.read_csv(kept.folder / "regions.csv").region.tolist()


def test_regions_that_pass_what_was_segmented_are_not_served_from_it(run, tmp_path, slide):
    roi = write_annotations(tmp_path / "roi/a.geojson", (shapely.box(0, 0, 200, 512), {}))
    run(slide, roi=roi.parent)
    write_annotations(roi, (shapely.box(0, 0, 400, 512), {}))
    assert run(slide, roi=roi.parent, overwrite=True)[0].table()["x_px"].to_numpy().max() > 300
