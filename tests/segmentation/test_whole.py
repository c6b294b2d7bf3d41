import cv2
import numpy as np
import pytest

import wsiseg
from tests.support import field, outlines, scores, write_ome
from wsiseg.nuclei import stain

RGB, TRUTH = field()


@pytest.mark.parametrize("mpp", [(0.2271, 0.2271), (0.346, 0.346), (0.5, 0.5), (0.25, 0.4)])
def test_the_pixel_size_changes_neither_counts_nor_areas(run, tmp_path, mpp):
    rgb = cv2.resize(RGB, None, fx=0.25 / mpp[0], fy=0.25 / mpp[1], interpolation=cv2.INTER_AREA)
    table, expected = run(write_ome(tmp_path / "a.tif", rgb, mpp))[0].table(), wsiseg.segment(RGB, 0.25).table
    assert len(table) == pytest.approx(len(expected), rel=0.05)
    assert np.median(table["area_um2"]) == pytest.approx(np.median(expected["area_um2"]), rel=0.05)


def test_the_far_corner_of_a_long_slide_is_right_to_a_pixel(run, tmp_path):
    rgb = np.full((701, 30_001, 3), 240, np.uint8)
    rgb[:512, :512] = rgb[-512:, -512:] = RGB
    [result] = run(write_ome(tmp_path / "a.tif", rgb, (0.2271, 0.2271), tile=(256, 256), compression="zlib"))
    table, mask = result.table(), result.mask()[-512:, -512:]
    assert result.mask().shape == (701, 30_001) and scores(TRUTH, mask)["f1"] > 0.9
    shifts = []
    for polygon in outlines(table)[table["x_px"].to_numpy() > 20_000]:
        x, y = polygon.centroid.x - (30_001 - 512), polygon.centroid.y - (701 - 512)
        if label := TRUTH[int(y), int(x)]:
            shifts.append(np.argwhere(label == TRUTH).mean(0) + 0.5 - (y, x))
    assert np.abs(np.median(shifts, 0)).max() < 0.7


@pytest.mark.parametrize("mode", ["slide", "tile", "off"])
def test_no_nuclei_on_glass_beside_a_speck_of_tissue(mode):
    rgb = np.random.default_rng(0).integers(236, 244, (1024, 1024, 3), np.uint8)
    rgb[:140, :140] = RGB[-140:, -140:]
    labels = wsiseg.segment(rgb, 0.25, stain=mode, tile_size=256).labels
    assert labels[:140, :140].any() and not labels[150:].any() and not labels[:, 150:].any()


def test_brown_nuclei_are_found_and_the_slide_is_called_ihc(run, tmp_path):
    amounts = stain.optical_density(RGB) @ stain.UNMIX.T
    colours = np.where((TRUTH % 2 == 1)[..., None], stain.DAB, (0.68, 0.66, 0.3))
    [result] = run(write_ome(tmp_path / "a.tif", stain.to_rgb(0.8 * amounts[..., :1].clip(0) * colours)))
    assert result.summary.assay == "ihc"
    assert scores(TRUTH * (TRUTH % 2), result.mask()[:])["object_recall"] > 0.8


def test_drops_of_ink_in_the_shape_of_nuclei_are_left_out():
    density, inked = stain.optical_density(RGB), TRUTH % 30 == 1
    density[inked] = density[inked, 1:2] * (1.3, 0.9, 0.8)
    found = wsiseg.segment(stain.to_rgb(density), 0.25).labels
    assert inked.sum() > 500 and (found[inked] > 0).mean() < 0.05
    assert scores(TRUTH * ~inked, found)["object_recall"] > 0.9


@pytest.mark.parametrize("eosin", [0, 1])
def test_a_very_blue_haematoxylin_is_not_taken_for_ink(eosin, monkeypatch):
    amounts = (stain.optical_density(RGB) @ stain.UNMIX.T).clip(0)
    pink = eosin * (amounts[..., :1] + amounts[..., 1:2]) * (TRUTH == 0)[..., None] * stain.REFERENCE_E
    rgb = stain.to_rgb(amounts[..., :1] * (TRUTH > 0)[..., None] * (0.78, 0.6, 0.2) + pink)
    count = len(wsiseg.segment(rgb, 0.25).table)
    monkeypatch.setattr(stain, "INK_RED_OVER_GREEN", np.inf)
    assert count == len(wsiseg.segment(rgb, 0.25).table) > 0.5 * len(np.unique(TRUTH))


def test_fluorescence_is_refused():
    with pytest.raises(wsiseg.SlideError, match="fluorescence"):
        wsiseg.segment(((TRUTH > 0)[..., None] * (20, 40, 230)).astype(np.uint8), 0.25)


@pytest.mark.parametrize(
    ("flag", "rgb", "mpp"),
    [
        ("blur", cv2.GaussianBlur(RGB, (0, 0), 6), 0.25),
        ("weak stain", stain.to_rgb(0.35 * stain.optical_density(RGB)), 0.25),
        ("pen", cv2.line(field(1024)[0], (0, 300), (1024, 300), (20, 120, 60), 450), 0.25),
        ("pixel size", field(512, 2)[0], 0.28),
    ],
)
def test_what_is_amiss_is_flagged(run, sample, tmp_path, flag, rgb, mpp):
    assert not sample.summary.flags
    assert flag in run(write_ome(tmp_path / "a.tif", rgb, (mpp, mpp)))[0].summary.flags
