import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Box

edges, sides = st.integers(-50, 50), st.integers(1, 60)
boxes = st.builds(lambda x, y, width, height: Box(x, y, x + width, y + height), edges, edges, sides, sides)


@given(boxes, st.integers(3, 40), st.integers(3, 40))
def test_cells_cover_a_box_once(box, width, height):
    visits = np.zeros(box.shape, int)
    for cell in box.cells(width, height):
        assert not (cell & box).empty and cell.left % width == cell.top % height == 0
        visits[(cell & box).within(box)] += 1
    assert (visits == 1).all()


@given(boxes, st.integers(1, 32), st.floats(0.1, 8))
def test_aligning_and_scaling_never_lose_a_pixel(box, step, factor):
    assert box.align(step) & box == box and all(edge % step == 0 for edge in box.align(step))
    assert box.scale(factor, factor).scale(1 / factor, 1 / factor) & box == box
