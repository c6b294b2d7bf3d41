import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from wsiseg.nuclei import instances
from wsiseg.nuclei.instances import OFFSET_UNIT

Y, X = np.indices((16, 40))


def maps_of(inside, centre_x):
    return np.stack([6 * inside - 3, (8 - Y) / OFFSET_UNIT, (centre_x - X) / OFFSET_UNIT]).astype(np.float32)


@pytest.mark.parametrize(("pile_gap", "apart", "count"), [(0, 2, 2), (1, 2, 1), (1, 3, 2)])
def test_piles_of_landings_join_across_the_gap_and_no_further(pile_gap, apart, count):
    inside = (abs(Y - 8) < 4) & (abs(X - 12) < 8)
    labels = instances.decode(maps_of(inside, np.where(X < 12, 11, 11 + apart)), 0, pile_gap)[0]
    assert labels.max() == count and np.array_equal(labels > 0, inside)


@pytest.mark.parametrize(
    ("cut", "centres", "count"),
    [(20, (12, 28), 2), (20, (18, 22), 1), (33, (18, 34), 1)],
    ids=["two nuclei", "two halves", "a sliver"],
)
def test_pieces_of_one_nucleus_are_joined(cut, centres, count):
    inside = (abs(Y - 8) < 6) & (abs(X - 20) < 16)
    labels, _, evidence = instances.decode(maps_of(inside, np.where(cut > X, *centres)), 0, 0, lean=0.5)
    found, areas = np.unique(labels[inside], return_counts=True)
    assert len(found) == count and np.allclose(100 * np.exp(evidence[found, 3]), areas)


@given(st.integers(0, 2**32 - 1), st.floats(0.1, 1))
def test_joining_only_ever_unites_whole_pieces(seed, lean):
    noise = np.random.default_rng(seed).normal(size=(3, 32, 48))
    maps = 3 * ndimage.gaussian_filter(noise, (0, 2, 2)).astype(np.float32)
    pieces, joined = (instances.decode(maps, -0.2, 0, each)[0] for each in (None, lean))
    assert np.array_equal(pieces > 0, joined > 0)
    assert len(np.unique(np.c_[pieces.ravel(), joined.ravel()], axis=0)) == len(np.unique(pieces))


def test_features_are_averaged_over_each_nucleus_however_small():
    labels, features = np.zeros((16, 16), np.int32), np.zeros((2, 4, 4), np.uint8)
    labels[:8, :8], labels[12:14, 12:14] = 1, 2
    features[0, :2, :2], features[1, 3, 3] = [[10, 20], [30, 40]], 7
    assert instances.mean_features(features, labels, 2)[1:].tolist() == [[25, 0], [0, 7]]
