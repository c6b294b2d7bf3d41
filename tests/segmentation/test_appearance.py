import csv

import cv2
import numpy as np
import pytest

from tests.support import field
from wsiseg.nuclei import stain
from wsiseg.nuclei.glass import find_glass
from wsiseg.segmentation.appearance import field_appearance

RGB, TRUTH = field(768)
HAEMATOXYLIN = (stain.optical_density(RGB) @ stain.UNMIX.T)[..., :1].clip(0)


def images(folder, step=1):
    with (folder / "index.csv").open() as file:
        for row in [row for row in csv.DictReader(file) if row["split"] != "test"][::step]:
            yield cv2.imread(folder / row["image"], cv2.IMREAD_COLOR_RGB), float(row["mpp"])


def test_glass_is_neither_white_canvas_nor_a_strip_outside_the_coverslip():
    rgb = np.full((400, 400, 3), (222, 224, 205), np.uint8)
    rgb[:30], rgb[:, :150], rgb[200:300, 250:350] = 238, 255, RGB[:100, :100]
    assert find_glass(rgb) == (222, 224, 205)


def test_pale_tissue_that_fills_the_frame_is_not_taken_for_glass():
    assert min(find_glass(np.full((100, 100, 3), (232, 195, 220), np.uint8))) > 230


@pytest.mark.parametrize("positive", [0, 0.2, 1])
@pytest.mark.parametrize("counterstain", [(0.65, 0.70, 0.29), (0.88, 0.44, 0.16)])
def test_ihc_is_known_with_or_without_positive_nuclei(positive, counterstain):
    is_brown = (TRUTH > 0) & (10 * positive > TRUTH % 10)
    rgb = stain.to_rgb(0.8 * HAEMATOXYLIN * np.where(is_brown[..., None], stain.DAB, counterstain))
    assert field_appearance(rgb, 0.25).assay == "ihc" and field_appearance(rgb, 0.25, "he").assay == "he"


def test_a_marker_and_a_shadow_that_outweigh_a_biopsy_do_not_make_it_ihc():
    rgb = np.full((1500, 1500, 3), 242, np.uint8)
    rgb[:384, :384], rgb[700:1100], rgb[1200:] = RGB[::2, ::2], 25, 212
    assert field_appearance(cv2.GaussianBlur(rgb, (0, 0), 0.7), 0.5).assay == "he"


@pytest.mark.parametrize(
    ("name", "step", "assay"),
    [("nuclei/tnbc", 1, "he"), ("nuclei/nuinsseg", 20, "he"), ("points/bcdata", 1, "ihc"), ("points/shidc", 2, "ihc")],
)
def test_real_fields_get_their_assay(shared, name, step, assay):
    assert {field_appearance(rgb, mpp).assay for rgb, mpp in images(shared / name, step)} == {assay}
