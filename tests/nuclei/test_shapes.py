import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import draw, measure

from tests.support import field, shapes_from
from wsiseg.geometry import Box
from wsiseg.measurements import morphometry
from wsiseg.measurements.inputs import Shaped
from wsiseg.nuclei.instances import Instances, extents
from wsiseg.nuclei.shapes import enlarge, paint


def measured(labels, mpp=(1, 1)):
    shaped = Shaped(shapes_from(labels), (float(mpp[0]), float(mpp[1])))
    return morphometry.size_and_shape(shaped), shaped.outlines.starts, shaped.outlines.vertices


def ellipse(long, short, degrees=0):
    labels = np.zeros((200, 200), np.int32)
    labels[draw.ellipse(100, 100, short, long, rotation=-np.radians(degrees))] = 1
    return labels


@given(st.integers(0, 10**6), st.floats(0, 2))
def test_a_ragged_mask_gives_one_solid_piece_and_a_valid_outline(seed, smoothness):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 24)), smoothness)
    labels = (noise > np.percentile(noise, 35)).astype(np.int32)
    solid = paint(shapes_from(labels), [1], Box(0, 0, 24, 24))
    pieces = ndimage.label(labels)[0]
    assert np.array_equal(solid, ndimage.binary_fill_holes(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1))
    polygon = shapely.Polygon(measured(labels)[2])
    assert polygon.is_valid and polygon.area == pytest.approx(solid.sum(), rel=0.04)


@given(st.integers(0, 10**6), st.sampled_from([1, 1.5, 2, 4, 11]))
def test_enlarged_neighbours_never_share_a_pixel(seed, scale):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(6, 40, 40)), (0, 3, 3))
    labels, window = noise.argmax(0).astype(np.int32), Box(0, 0, 40, 40)
    found, chosen = Instances(labels, np.where(labels, 3, -1).astype(np.float32), np.ones(6)), np.unique(labels)[1:]
    canvas = window.scale(scale, scale)
    shapes = enlarge(found, chosen, extents(labels, 5)[chosen, :4], window, (scale, scale), canvas)
    assert 0 < np.count_nonzero(paint(shapes, chosen, canvas)) == (shapes.runs[:, 2] - shapes.runs[:, 1]).sum()


def test_outlines_follow_pixel_corners():
    labels = np.zeros((30, 30), np.int32)
    labels[5:12, 10:20] = 1
    columns, _, vertices = measured(labels)
    assert shapely.Polygon(vertices).equals(shapely.box(10, 5, 20, 12))
    assert (columns["x_px"], columns["y_px"]) == (15, 8.5)


def test_shapes_of_known_geometry():
    disc = measured(ellipse(40, 40), (0.25, 0.25))[0]
    assert disc["area_um2"] == pytest.approx(np.pi * 100, rel=0.01)
    assert disc["perimeter_um"] == pytest.approx(np.pi * 20, rel=0.01)
    assert disc["circularity"] == pytest.approx(1, abs=0.02) and disc["eccentricity"] < 0.1
    oval = measured(ellipse(60, 30, 30))[0]
    assert [oval[name][0] for name in ("major_axis_um", "minor_axis_um", "orientation_deg")] == pytest.approx(
        [120, 60, 30], rel=0.01
    )
    assert measured(ellipse(60, 30), (0.25, 0.5))[0]["eccentricity"] < 0.15


def test_measurements_agree_with_scikit_image():
    labels = measure.label(field()[1], connectivity=1)
    columns = measured(labels)[0]
    names = {
        "area_um2": "area", "major_axis_um": "axis_major_length", "minor_axis_um": "axis_minor_length",
        "eccentricity": "eccentricity",
    }  # fmt: skip
    theirs = measure.regionprops_table(labels, properties=[*names.values(), "centroid", "solidity"])
    large = theirs["area"] > 100
    for ours, name in names.items():
        assert columns[ours][large] == pytest.approx(theirs[name][large], rel=1e-3, abs=1e-3)
    assert columns["x_px"] == pytest.approx(theirs["centroid-1"] + 0.5)
    assert columns["solidity"][large] == pytest.approx(theirs["solidity"][large], abs=0.07)
