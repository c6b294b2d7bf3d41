from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import wsiseg
from tests.support import field, scores
from wsiseg.models.card import Decoding, find_model
from wsiseg.models.engine import Maps
from wsiseg.nuclei.instances import OFFSET_UNIT
from wsiseg.nuclei.stain import BACKGROUND
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.tile import Segmenter
from wsiseg.segmentation.whole import labels_of, segment_whole
from wsiseg.settings import Settings
from wsiseg.slides.arrays import array_slide
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import View


def segment_discs(discs, shape, tile_size, seed=None):
    """(true labels, table, labels) with a perfect network or, given a seed, one that differs from tile to tile."""
    truth = np.zeros(shape, np.int32)
    for label, (x, y, radius) in enumerate(discs, 1):
        cv2.circle(truth, (x, y), radius, label, -1)
    rgb = np.dstack([np.full(shape, 200), truth, np.full(shape, 200)]).astype(np.uint8)
    rng = np.random.default_rng(seed)

    def engine(window, *_):
        labels = np.where(window[..., 0] == 200, window[..., 1], 0)
        if seed is not None:
            labels = np.roll(labels, rng.integers(-2, 3, 2), (0, 1))
        places = np.moveaxis(np.indices(labels.shape), 0, 2)
        centres = np.stack([ndimage.mean(places[..., k], labels, labels) for k in range(2)], 2)
        offsets = np.moveaxis(centres - places, 2, 0) / OFFSET_UNIT
        return Maps(np.stack([np.where(labels, 5, -5), *offsets]).astype(np.float32))

    model, slide = find_model("compact"), array_slide("a", "numpy", [rgb], "YXC")
    card = model.card.model_copy(update={"decoding": Decoding(), "types": ()})
    surveyed = survey(slide, ((0.5, 0.5), "option"), card, Method.of(model, Settings(tile_size=tile_size)))
    # The labels are in the pixels, so nothing may rebalance them.
    surveyed = replace(surveyed, plan=surveyed.plan.model_copy(update={"glass": (BACKGROUND,) * 3}))
    nuclei = segment_whole(slide, surveyed, Segmenter(card, engine))
    return truth, nuclei, labels_of(nuclei, slide.canvas)


def test_a_giant_nucleus_on_a_four_tile_corner_stays_whole():
    truth, nuclei, labels = segment_discs([(128, 128, 50), (256, 10, 6)], (200, 257), 128)
    assert len(nuclei) == 2 and scores(truth, labels)["aji"] == 1


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(64, 130))
def test_tiles_that_disagree_never_share_a_pixel_or_double_a_nucleus(seed, tile_size):
    rng = np.random.default_rng(seed)
    centres = [(x + rng.integers(3), y + rng.integers(3)) for x in range(12, 190, 17) for y in range(12, 140, 17)]
    truth, nuclei, labels = segment_discs([(int(x), int(y), 8) for x, y in centres], (150, 201), tile_size, seed)
    assert np.array_equal(np.bincount(labels.ravel())[1:] * 0.25, nuclei["area_um2"].to_numpy())
    assert len(nuclei) == truth.max()


@pytest.mark.parametrize("options", [{}, {"refine": True}, {"model": "kfcm"}, {"model": "dsredn"}])
def test_the_tile_size_changes_nothing(options):
    rgb = field(1026)[0][:700]
    small, whole = (wsiseg.segment(rgb, 0.25, tile_size=size, **options).labels for size in (256, 4096))
    assert scores(whole, small)["f1"] >= 0.998


def test_packed_lymphocytes_show_no_seams(shared):
    slide = open_slide(shared / "slides/instanseg-HE_example.tif")
    rgb = View(slide, (1, 1)).read(slide.canvas)
    small, whole = (wsiseg.segment(rgb, slide.mpp[0], tile_size=size).labels for size in (256, 4096))
    assert scores(whole, small)["f1"] >= 0.998
