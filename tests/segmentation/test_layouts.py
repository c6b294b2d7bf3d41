"""One tissue gives one result, however it is stored, lit and surrounded."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from tests.slides import writers
from tests.slides.test_pyramid import ENDINGS
from tests.support import field
from wsiseg.models.card import find_model
from wsiseg.segmentation.method import Method
from wsiseg.segmentation.misread import misread_by_0_2
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.whole import segment_whole, segmenter_for
from wsiseg.settings import Settings
from wsiseg.slides.opening import open_slide

TISSUE, GLASS_PX = field(768)[0], 160
DEEP = (writers.ome_tiff, writers.flattened, writers.ome_zarr)


def result(write, bits=8, ending="exact", lamp=(1, 1, 1), surround=None, width=0):
    """(the nuclei's centres within the tissue, the plan, what 0.2.0 misread)."""
    rgb = np.pad(TISSUE, ((GLASS_PX, GLASS_PX), (GLASS_PX, GLASS_PX + 3), (0, 0)), constant_values=242)
    rgb = np.rint(rgb * lamp).astype(np.uint8)
    margin = 0 if surround is None else width
    rgb = np.pad(rgb, ((margin, 0), (margin, margin), (0, 0)), constant_values=surround or 0)
    levels = [rgb, *(ENDINGS[ending](writers.shrunk(rgb, factor)) for factor in (2, 4))]
    if bits > 8 and write in DEEP:
        levels = [np.rint(level * ((2**bits - 1) / 255)).astype(np.uint16) for level in levels]
    model = find_model("compact")
    with TemporaryDirectory() as folder, open_slide(write(Path(folder), levels)) as slide:
        surveyed = survey(slide, (slide.mpp, "file"), model.card, Method.of(model, Settings()))
        nuclei = segment_whole(slide, surveyed, segmenter_for(model, "cpu", 1))
        misread = misread_by_0_2(slide, surveyed)
    return np.column_stack([nuclei["x_px"], nuclei["y_px"]]) - GLASS_PX - margin, surveyed.plan, misread


@cache
def control():
    return result(writers.ome_tiff)


@settings(max_examples=20)
@given(
    write=st.sampled_from([*DEEP, writers.svs, writers.dicom]),
    bits=st.sampled_from([8, 10, 12, 16]),
    ending=st.sampled_from(list(ENDINGS)),
    lamp=st.tuples(st.floats(0.65, 1), st.floats(0.88, 1), st.floats(0.94, 1), st.floats(0.88, 1)),
    surround=st.sampled_from([None, 0, 255]),
    width=st.sampled_from([32, 512]),
)
def test_layout_depth_padding_lamp_and_surround_change_neither_nuclei_nor_tissue(write, lamp, **others):
    expected, plain, _ = control()
    centres, plan, _ = result(write, lamp=lamp[0] * np.array(lamp[1:]), **others)
    assert len(centres) == pytest.approx(len(expected), rel=0.03)
    assert np.mean(KDTree(expected).query(centres)[0] < 3) > 0.95
    assert plan.tissue_mm2 == pytest.approx(plain.tissue_mm2, rel=0.03)
    assert (plan.assay, plan.pen_mm2, plan.mpp) == ("he", 0, (0.25, 0.25))


@pytest.mark.parametrize(
    ("oddity", "words"),
    [({"lamp": (1, 0.97, 0.89)}, "glass"), ({"ending": "padded"}, "level"), ({"bits": 12}, "colours"),
     ({"surround": 0, "width": 300}, "surround")],
)  # fmt: skip
def test_what_the_last_release_misread_is_recognised(oddity, words):
    assert control()[2] is None and words in result(writers.ome_tiff, **oddity)[2]
