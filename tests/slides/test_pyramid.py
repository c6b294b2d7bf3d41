import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.slides import writers
from tests.slides.writers import padded, shrunk
from tests.support import field
from wsiseg.slides.arrays import array_slide
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import View

RGB = field(1024)[0]
ENDINGS = {"exact": lambda rgb: rgb, "padded": padded, "trimmed": lambda rgb: rgb[:-3, :-5]}


def error_at(slide, rgb, factor):
    expected = shrunk(rgb, factor)
    view = View(slide, (factor, factor))
    return np.abs(view.read(view.canvas)[: len(expected), : expected.shape[1]].astype(int) - expected).mean()


@given(st.integers(500, 1024), st.integers(500, 1024), st.sampled_from([2, 4, 8]), st.sampled_from(list(ENDINGS)))
def test_a_level_shows_what_level_0_does_however_it_ends(width, height, factor, ending):
    rgb = RGB[:height, :width]
    slide = array_slide("a", "numpy", [rgb, ENDINGS[ending](shrunk(rgb, factor))], "YXC")
    assert error_at(slide, rgb, factor) < 0.1 and len(slide.levels) == 2
    assert not slide.corrections or ending != "exact"


def test_a_stretched_level_keeps_its_own_scale_and_another_picture_is_left_out():
    stretched = cv2.resize(RGB, (410, 410), interpolation=cv2.INTER_AREA)
    slide = array_slide("a", "numpy", [RGB, stretched, shrunk(RGB, 4)[::-1]], "YXC")
    assert [level.downsample for level in slide.levels] == [(1, 1), (1024 / 410,) * 2]


def test_a_large_padded_level_is_recognised_without_being_read_whole():
    rgb = np.tile(RGB, (3, 4, 1))[:2900, :3900]
    assert array_slide("a", "numpy", [rgb, padded(shrunk(rgb, 2))], "YXC").levels[1].downsample == (2, 2)


@pytest.mark.parametrize("factor", [4, 8, 16])
def test_empty_coarse_tiles_are_drawn_from_finer_levels(tmp_path, factor):
    with open_slide(writers.svs(tmp_path, [RGB, shrunk(RGB, 4), shrunk(RGB, 8)], empty=(0, 3))) as slide:
        assert error_at(slide, RGB, factor) < 4 and slide.corrections
