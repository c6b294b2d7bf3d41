import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from wsiseg.measurements.hot_spot import CELLS, hot_spot


def shares(xy, positive, centres):
    return 100 * positive[KDTree(xy).query(centres, CELLS)[1]].mean(-1)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(CELLS, 1200), st.sampled_from([30, 400, 20_000]))
def test_it_is_the_hottest_of_every_cells_neighbourhood(seed, count, side):
    rng = np.random.default_rng(seed)
    xy, positive = rng.random((count, 2)) ** 2 * side, rng.random(count) < 0.3
    spot = hot_spot(*xy.T, positive)
    assert spot.percent == pytest.approx(shares(xy, positive, xy).max())
    assert np.count_nonzero(np.hypot(*(xy - spot[:2]).T) <= spot.radius + 1e-9) == CELLS


def test_a_small_hot_place_is_found_among_many_cells():
    rng = np.random.default_rng(0)
    xy = rng.random((100_000, 2)) * 4000
    distance = np.hypot(*(xy - (3100, 700)).T)
    positive = rng.random(len(xy)) < np.where(distance < 150, 0.5, 0.2)
    assert hot_spot(*xy.T, positive).percent == pytest.approx(shares(xy, positive, xy[distance < 150]).max())


def test_too_few_cells_have_none():
    assert hot_spot(*np.zeros((2, CELLS - 1)), np.ones(CELLS - 1, bool)) is None
