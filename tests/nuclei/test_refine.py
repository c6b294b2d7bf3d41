import numpy as np
import pytest
from scipy import ndimage

from benchmarks.refinement import HARMS, refine_mask
from tests.support import field, scores
from wsiseg.nuclei import kfcm, stain
from wsiseg.nuclei.ebft import bridge_and_fill_all

RGB, TRUTH = field(384, 2)
MATRIX = stain.fit_macenko(RGB).matrix


def test_a_broken_ring_is_bridged_and_filled():
    y, x = np.indices((40, 40)) - 20
    ring = ((np.hypot(x, y) < 12) & (np.hypot(x, y) > 9) & ~((x > 0) & (abs(y) < 2))).astype(np.int32)
    assert not ndimage.binary_fill_holes(ring)[20, 20]
    assert scores((np.hypot(x, y) < 12).astype(int), bridge_and_fill_all(ring, 0.5))["dice"] > 0.97


@pytest.mark.parametrize("harm", ["shrunk", "swollen", "holed"])
def test_refinement_wins_back_half_of_the_lost_dice_and_merges_nothing(harm):
    harmed = HARMS[harm](TRUTH)
    after = refine_mask(harmed, RGB)
    assert 1 - scores(TRUTH, after)["dice"] < (1 - scores(TRUTH, harmed)["dice"]) / 2
    both = (harmed > 0) & (after > 0)
    assert (harmed[both] == after[both]).mean() > 0.999 and set(np.unique(after)) <= set(np.unique(harmed))


@pytest.mark.parametrize("variant", ["fcm", "kfcm", "modified"])
def test_clustering_finds_nuclei(variant):
    density = stain.normalised_density(RGB, MATRIX)
    found = kfcm.segment(density, kfcm.fit_clusters(density.reshape(-1, 3), variant), 0.5)
    assert scores(TRUTH, found.labels)["f1"] > 0.75


def test_clustering_finds_none_in_stroma():
    density = np.random.default_rng(0).uniform(0.2, 1, (128, 128, 1)).astype(np.float32) * stain.MIX[:, 1]
    assert not kfcm.segment(density, kfcm.fit_clusters(density.reshape(-1, 3)), 0.5).labels.any()
