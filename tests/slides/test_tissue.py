import cv2
import numpy as np
import pytest

from tests.support import field
from wsiseg.segmentation.appearance import appearance, field_appearance
from wsiseg.slides import tissue
from wsiseg.slides.opening import open_slide


def find_tissue(rgb, mpp):
    seen = field_appearance(rgb, mpp)
    return seen.tissue, seen.pen


def test_tissue_is_found_with_and_without_glass():
    found, pen = find_tissue(field(512, 4)[0], 1)
    assert found[200:300, 200:300].all() and not found[:20, :20].any() and not pen.any()
    assert find_tissue(field(512, 4)[0][300:400, 300:400], 1)[0].mean() > 0.95


def test_faint_blotches_on_glass_are_no_tissue_but_a_small_fragment_is():
    rgb = np.full((400, 400, 3), 242, np.uint8)
    rgb[50:60, 50:60], rgb[200:206, 200:206] = (243, 235, 243), (215, 200, 225)
    found = tissue.find_stained(rgb, 8)
    assert found[200:206, 200:206].all() and not found[:100].any()


def test_strong_dab_and_a_bright_counterstain_are_no_pen_but_a_marker_on_glass_is():
    rgb = np.full((300, 400, 3), 240, np.uint8)
    rgb[20:280, 20:200] = (150, 185, 205)
    for row, colour in zip((40, 120, 200), [(5, 4, 4), (190, 110, 40), (80, 105, 170)], strict=True):
        rgb[row : row + 60, 60:160] = colour
    rgb[20:280, 300:340] = (20, 20, 20)
    pen = tissue.find_pen(rgb, 8, "ihc")
    assert not pen[:, :250].any() and pen[30:270, 305:335].all()


def test_a_lone_nucleus_is_tissue():
    rgb = cv2.circle(np.full((200, 200, 3), 240, np.uint8), (100, 100), 1, (180, 170, 215), -1)
    assert tissue.find_stained(rgb, 1)[100, 100]


def test_the_pale_tissue_of_a_real_ihc_scan_is_found(shared):
    with open_slide(shared / "slides/luna-1065626.svs") as slide:
        seen = appearance(slide, slide.mpp)
    assert seen.assay == "ihc" and 0.007 < seen.tissue.mean() < 0.012 and not seen.pen.any()


@pytest.mark.parametrize("colour", ["black", "green", "red"])
def test_real_pen_is_found_and_eosin_is_spared(shared, colour):
    rgb = cv2.imread(shared / f"slides/thumbnails/histoqc-pen_{colour}.png", cv2.IMREAD_COLOR_RGB)
    true = cv2.imread(shared / f"slides/thumbnails/histoqc-pen_{colour}_mask.png", cv2.IMREAD_GRAYSCALE) > 127
    pen = tissue.find_pen(rgb, 20_000 / max(rgb.shape), "he")
    assert pen[true].mean() > 0.75 and pen[~true].mean() < 0.015
