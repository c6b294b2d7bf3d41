import cv2
import numpy as np
import pyarrow as pa
import pytest
from scipy import ndimage
from skimage import measure
from skimage.feature import graycomatrix, graycoprops

import wsiseg
from tests.made_up import GRADING, window_of
from tests.support import field
from wsiseg.measurements import ihc, registry, staining, texture
from wsiseg.nuclei.stain import BACKGROUND, basis

TEXTURE = [name for name in registry.COLUMNS if name.startswith("texture_")]


def measured(*arguments, **options):
    window = window_of(*arguments, **options)
    return pa.table(registry.measure(registry.OF_PIXELS, window, len(window.chosen), window.assay))


def one_nucleus(colour, assay):
    return measured(np.full((9, 9, 3), colour, np.uint8), np.ones((9, 9)), assay).to_pylist()[0]


def amounts(rgb, second):
    unmix = np.linalg.inv(basis(staining.HAEMATOXYLIN, second))
    return np.log10(BACKGROUND / rgb.clip(1).astype(float)) @ unmix.T


def test_staining_has_qupaths_meaning():
    """QuPath's figures for (60, 40, 120) against white glass. Here both are dimmed to our glass."""
    row = one_nucleus(np.rint(np.multiply((60, 40, 120), BACKGROUND / 255)), "he")
    assert (row["haematoxylin_mean"], row["eosin_mean"]) == pytest.approx((0.93373, 0.15572), abs=0.012)
    assert row["haematoxylin_std"] == pytest.approx(0, abs=1e-6) and row["dab_mean"] is None


@pytest.mark.parametrize(
    ("colour", "grade"), [((0, 0, 0), 3), ((15, 12, 14), 3), ((40, 5, 0), 3), ((10, 10, 60), 0), ((0, 0, 90), 0)]
)
def test_black_is_strongly_positive_and_dark_blue_is_not(colour, grade):
    row = one_nucleus(colour, "ihc")
    assert ihc.positivity((pa.RecordBatch.from_pylist([row]), GRADING))["positivity"] == [grade]
    assert row["eosin_mean"] is None and row["eosin_std"] is None and row["dab_ring_mean"] is None


@pytest.mark.parametrize("mpp", [0.5, 0.504, 0.33])
def test_the_ring_is_2_um_wide_and_leaves_out_other_nuclei(mpp):
    rgb, labels = np.random.default_rng(0).integers(256, size=(60, 60, 3), dtype=np.uint8), np.zeros((60, 60), np.int32)
    for label, centre in enumerate([(3, 4), (30, 30), (42, 33)], 1):
        cv2.circle(labels, centre, 6, label, -1)
    rings = [(ndimage.distance_transform_edt(labels != k) * mpp <= 2 + 0.1 * mpp) & (labels == 0) for k in (1, 2, 3)]
    expected = [amounts(rgb, staining.DAB)[ring, 1].mean() for ring in rings]
    assert measured(rgb, labels, "ihc", mpp)["dab_ring_mean"].to_pylist() == pytest.approx(expected, abs=1e-5)


def haematoxylin(grey):
    return np.log10(BACKGROUND / grey.clip(1)) / np.dot((0.299, 0.587, 0.114), staining.HAEMATOXYLIN)


def test_texture_agrees_with_scikit_image():
    rgb, labels = field(256, 2)
    labels, grey = measure.label(labels, connectivity=1), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(float)
    rows, cross = measured(rgb, labels).to_pylist(), np.zeros((5, 5), bool)
    kernel = np.outer((1, 2, 1), (1, 2, 1))
    cross[::2, 2] = cross[2, ::2] = True
    large = [nucleus for nucleus in measure.regionprops(labels) if nucleus.area > 60]
    for nucleus in large:
        row, inside = rows[nucleus.label - 1], nucleus.image.astype(float)
        total, weight = (
            ndimage.convolve(each, kernel, mode="constant") for each in (grey[nucleus.slice] * inside, inside)
        )
        levels = haematoxylin(np.floor(total / weight.clip(1) + 0.5)) / texture.LEVEL_DENSITY
        own = np.where(inside, levels.clip(0, texture.LEVELS - 1), texture.LEVELS)
        pairs = graycomatrix(own.astype(np.uint8), [2], [0, np.pi / 2], texture.LEVELS + 1, symmetric=True)
        pooled = pairs[:-1, :-1].sum(3, keepdims=True)
        for name in ("contrast", "homogeneity", "entropy"):
            assert row[f"texture_{name}"] == pytest.approx(graycoprops(pooled, name).item(), rel=1e-4)
        centre, density = ndimage.binary_erosion(nucleus.image, cross), haematoxylin(grey[nucleus.slice])
        ratio = density[nucleus.image & ~centre].mean() / density[centre].mean()
        assert row["texture_rim_ratio"] == pytest.approx(ratio, rel=1e-4)
    assert len(large) > 20


def test_texture_is_the_same_for_a_model_with_finer_pixels():
    rgb, labels = field(600)
    labels, means = measure.label(labels, connectivity=1), []
    for mpp, side in ((0.5, 300), (1 / 3, 450)):
        pixels = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)
        own = cv2.resize(labels.astype(np.int32), (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
        means.append(measured(pixels, own, mpp=mpp).select(TEXTURE).to_pandas().median().to_numpy())
    assert means[1] == pytest.approx(means[0], rel=0.1)


def test_texture_moves_little_between_40x_and_20x(shared):
    rgb = cv2.imread(str(min((shared / "nuclei/monuseg-train/images").iterdir())), cv2.IMREAD_COLOR_RGB)[:800, :800]
    half = cv2.resize(rgb, (400, 400), interpolation=cv2.INTER_AREA)
    half = cv2.imdecode(cv2.imencode(".jpg", half[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR_RGB)
    fine, coarse = (wsiseg.segment(*each).table.select(TEXTURE).to_pandas() for each in ((rgb, 0.25), (half, 0.5)))
    assert coarse.mean().to_numpy() == pytest.approx(fine.mean().to_numpy(), rel=0.1)


def test_each_nucleus_takes_its_likeliest_type():
    rgb, labels = np.zeros((2, 2, 3), np.uint8), np.array([[1, 1], [2, 2]])
    probabilities = np.array([[1, 0], [0.25, 0.75], [0.5, 0.125]], np.float32)
    typed = measured(rgb, labels, probabilities=probabilities, types=("a", "b")).to_pydict()
    assert (typed["cell_type"], typed["cell_type_probability"]) == (["b", "a"], [0.75, 0.5])
    assert (
        measured(rgb, labels)["cell_type"].null_count == measured(rgb, labels)["cell_type_probability"].null_count == 2
    )
