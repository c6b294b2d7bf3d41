from itertools import combinations

import cv2
import numpy as np
import pytest

import wsiseg
from tests.support import field, write_svs
from wsiseg.results import colours

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
DICHROMATS = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def test_outlines_follow_the_mask(sample):
    picture = sample.overlay((1200, 1250, 1700, 1650), "none", legend=False)
    assert picture.size == (500, 400) and picture._repr_png_()
    drawn = (np.asarray(picture) == colours.NUCLEUS).all(2)
    labels = sample.mask()[1250:1650, 1200:1700].astype(np.float32)
    near_edge = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
    assert drawn.sum() > 5000 and near_edge[drawn].mean() > 0.99
    assert set(labels[cv2.dilate(drawn.view(np.uint8), None) > 0]) == set(labels.ravel())


def test_a_large_box_is_reduced_and_shows_density(run, tmp_path):
    rgb = np.full((400, 6400, 3), 243, np.uint8)
    rgb[:, :400] = field(400, 2)[0]
    [result] = run(write_svs(tmp_path / "long.svs", rgb, 0.5))
    picture = np.asarray(result.overlay(colour_by="none")).astype(int)
    assert picture.shape == (100, 1600, 3) and not (picture == colours.NUCLEUS).all(2).any()
    assert (picture[..., 1] > picture[..., 0] + 15)[:, :100].mean() > 0.1 and picture[:, 200:].min() > 200


def test_what_cannot_be_drawn_is_said(sample, run, slide):
    with pytest.raises(wsiseg.UsageError, match=r"Choose from .*area_um2"):
        sample.overlay((0, 0, 99, 99), "size")
    with pytest.raises(wsiseg.UsageError, match="holds none of the slide"):
        sample.overlay((500, 500, 100, 100))
    assert sample.overlay((-50, -50, 50.4, 50)).size == (100, 100)
    [result] = run(slide)
    write_svs(slide, field()[0][::-1])
    with pytest.raises(wsiseg.SlideError, match="has changed"):
        result.overlay((0, 0, 99, 99))


@pytest.mark.parametrize("eye", DICHROMATS)
def test_each_legend_stays_apart_for_colour_blind_eyes(eye):
    verdicts = colours.HIT, colours.MISS, colours.FALSE, colours.UNKNOWN
    for legend in (colours.TYPES.values(), colours.POSITIVITY.values(), verdicts, colours.bright_ramp(3)):
        seen = ((np.array(list(legend)) / 255) ** 2.2 @ np.transpose(DICHROMATS[eye])).clip(0, 1)
        lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_LRGB2Lab)[0]
        assert min(np.linalg.norm(a - b) for a, b in combinations(lab, 2)) > 15
