import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from wsiseg.geometry import Box
from wsiseg.nuclei.cells import grow

CANVAS = Box(0, 0, 120, 120)


def cells_of(nuclei, radius, mpp=(0.5, 0.5), wanted=None):
    _, vertices, (starts, _) = shapely.to_ragged_array(nuclei)
    wanted = np.arange(len(nuclei)) if wanted is None else wanted
    return grow(starts.astype(np.int32), vertices.astype(np.int32), wanted, radius, mpp, CANVAS)


def crowd(seed, count):
    """Spindles, discs and crescents with whole-pixel corners. They touch, and overlap as simplified outlines do."""
    random, taken, nuclei = np.random.default_rng(seed), shapely.Polygon(), []
    for start, step, width in zip(
        random.uniform(5, 115, (count, 2)), random.normal(0, 7, (count, 2)), random.uniform(3, 9, count), strict=True
    ):
        free = (shapely.LineString([start, start + step]).buffer(width) & shapely.box(*CANVAS)) - taken
        nucleus = max(shapely.get_parts(shapely.set_precision(free, 1)), key=shapely.area, default=shapely.Polygon())
        nucleus = shapely.set_precision(nucleus, 0)
        if nucleus.area > 20 and not nucleus.interiors:
            nuclei.append(nucleus)
            taken |= nucleus
    return np.array(nuclei)


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.integers(2, 90),
    st.sampled_from([0.1, 2.0, 5.0, 30.0]),
    st.sampled_from([(0.5, 0.5), (0.25, 0.4)]),
)
def test_cells_are_valid_hold_their_nuclei_and_do_not_overlap(seed, count, radius, mpp):
    nuclei = crowd(seed, count)
    cells = cells_of(nuclei, radius, mpp)
    assert shapely.is_valid(cells).all() and set(shapely.get_type_id(cells)) == {shapely.GeometryType.POLYGON}
    assert shapely.covers(shapely.box(*CANVAS), cells).all()
    first, second = np.triu_indices(len(cells), 1)
    assert shapely.area(shapely.intersection(cells[first], cells[second])).max(initial=0) < 0.15
    for index, (cell, nucleus) in enumerate(zip(cells, nuclei, strict=True)):
        alone = nucleus - shapely.union_all(nuclei[:index])
        assert (alone - cell).area < 0.15 or alone.geom_type != "Polygon"


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_a_piece_with_its_neighbours_gives_the_same_cells(seed):
    nuclei = crowd(seed, 50)
    left = shapely.bounds(nuclei)[:, 0] < 40
    near = shapely.dwithin(nuclei, shapely.union_all(nuclei[left]), 2 * 4 / 0.5)
    piece = cells_of(nuclei[near], 4.0, wanted=np.flatnonzero(left[near]))
    whole = cells_of(nuclei, 4.0)[left]
    first, second = np.indices((len(piece), (~left).sum())).reshape(2, -1)
    assert shapely.area(shapely.intersection(piece[first], cells_of(nuclei, 4.0)[~left][second])).max() < 0.15
    assert shapely.area(piece).sum() == pytest.approx(shapely.area(whole).sum(), rel=0.01)


def test_a_free_cell_is_the_grown_nucleus_and_two_meet_halfway():
    left, right = shapely.box(30, 50, 40, 60), shapely.box(46, 50, 56, 60)
    assert cells_of([left], 5.0)[0].area == pytest.approx(left.buffer(10).area, rel=0.03)
    cells = cells_of([left, right], 5.0)
    assert (cells[0].bounds[2], cells[1].bounds[0]) == pytest.approx((43, 43), abs=0.02)
