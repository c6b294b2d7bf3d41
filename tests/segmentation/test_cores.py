import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Box
from wsiseg.segmentation.cores import cores_for

POINT = st.tuples(st.integers(0, 150), st.integers(0, 110))


@given(
    st.lists(st.tuples(POINT, POINT, st.integers(1, 60)), max_size=5),
    st.floats(2, 16),
    st.sampled_from([64, 100, 256, 1000]),
)
def test_cores_cover_the_tissue_once_and_stay_within_a_tiles_pixels(strokes, scale, tile_size):
    wanted = np.zeros((110, 150), np.uint8)
    for start, end, width in strokes:
        cv2.line(wanted, start, end, 1, width)
    canvas = Box(0, 0, int(150 * scale), int(110 * scale))
    covered = np.zeros(canvas.shape, np.uint8)
    for core in cores_for(wanted > 0, canvas, (1 / scale, 1 / scale), tile_size, 80):
        covered[core.within()] += 1
        assert core & canvas == core and np.prod(core.grow(80).shape) <= (tile_size + 160) ** 2
    rows, columns = (((np.arange(side) + 0.5) / scale).astype(int) for side in canvas.shape)
    assert covered.max() <= 1 and (covered >= wanted[rows][:, columns]).all()


def test_a_slanting_core_costs_less_than_the_squares_that_it_crosses():
    wanted = cv2.line(np.zeros((700, 700), np.uint8), (50, 60), (650, 640), 1, 75) > 0
    canvas = Box(0, 0, 11200, 11200)
    squares = [cell for cell in canvas.cells(2048) if wanted[cell.scale(1 / 16, 1 / 16).within()].any()]
    cores = cores_for(wanted, canvas, (1 / 16, 1 / 16), 2048, 80)
    ours, theirs = (sum(np.prod(box.grow(80).shape) for box in boxes) for boxes in (cores, squares))
    assert ours < 0.55 * theirs
