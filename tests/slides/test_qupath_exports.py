"""Files that QuPath's own code wrote, and the result that each must give."""

import numpy as np
import pytest

from wsiseg import SlideError
from wsiseg.evaluation.truth import open_truth
from wsiseg.slides.opening import open_slide
from wsiseg.slides.regions import read_regions

SHAPES = [0.039840, 0.023468, 0.064678, 0.020543]
CORE = 0.023957
REGIONS_MM2 = {
    **dict.fromkeys(["shapes", "shapes-array", "shapes-gz", "shapes-zip", "shapes-barezip"], SHAPES),
    **dict.fromkeys(["single", "with-detections"], SHAPES[:1]),
    **dict.fromkeys(["ignore", "ignore-derived", "starred"], (0.134461,)),
    **dict.fromkeys(["nested", "with-root"], (0.156871, 0.022410)),
    "nested-parent-only": [0.156871],
    "bowtie": [0.019920],
    "zplanes": [0.039840] * 2,
    "tma": [CORE, CORE, CORE, 0],
    "tma-offslide": [CORE, CORE, 0],
}


@pytest.fixture(scope="module")
def cmu(shared):
    with open_slide(shared / "slides/CMU-1-Small-Region.svs") as slide:
        yield slide


@pytest.fixture
def regions(shared, cmu):
    return lambda name: read_regions(next((shared / "qupath-exports/roi").glob(f"{name}.*")), cmu)


@pytest.fixture
def truth(shared, cmu):
    return lambda name: open_truth(shared / f"qupath-exports/truth/{name}.geojson", cmu, cmu.mpp)


@pytest.mark.parametrize("name", REGIONS_MM2)
def test_regions_have_qupaths_areas(regions, name):
    assert [round(each.polygon.area * 0.499**2 / 1e6, 6) for each in regions(name)] == list(REGIONS_MM2[name])


def test_cores_keep_their_names_and_cases(regions):
    cores = [(core.name, core.case, core.is_missing) for core in regions("tma") if core.is_core and core.drawn.area]
    assert cores == [("A-1", "case0", False), ("A-2", "case1", False), ("B-1", "case2", False), ("B-2", "case3", True)]


@pytest.mark.parametrize(("name", "words"), [("only-ignore", '"Ignore\\*", which is cut out'), ("only-lines", "area")])
def test_a_file_with_no_region_says_why(regions, name, words):
    with pytest.raises(SlideError, match=words):
        regions(name)


@pytest.mark.parametrize(
    ("name", "control", "said"),
    [
        ("cells", "detections", ""),
        ("annotations", "detections", ""),
        ("lines-points", "detections", "points outside"),
        ("ignore-elsewhere", "detections", ""),
        ("tiles", "detections", "tiles (2)"),
        ("ignore", "ignore-control", ""),
        ("tma-missing", "tma", "missing TMA cores (1)"),
    ],
)
def test_truth_is_that_of_its_control(truth, name, control, said):
    tried, expected = truth(name), truth(control)
    assert tried.labelled.equals(expected.labelled) and said in " ".join(tried.notes)
    assert np.array_equal(tried.read(expected.areas[0]).clip(max=1), expected.read(expected.areas[0]).clip(max=1))
    assert sorted(tried.points.xy.tolist()) == sorted(expected.points.xy.tolist())


def test_a_small_ignored_square_is_no_nucleus(truth):
    assert truth("detections").labelled.area - truth("ignore-small").labelled.area == 80 * 80


def test_points_are_the_centres_of_their_detections(truth):
    points, outlined = truth("points-only"), truth("detections")
    assert not points.has_outlines and points.labelled.equals(outlined.labelled)
    assert np.allclose(np.sort(points.points.xy, 0), np.sort(outlined.points.xy, 0), atol=0.6)


def test_cells_without_nuclei_are_no_truth(truth):
    with pytest.raises(SlideError, match=r"cells without a nucleus \(125\)"):
        truth("cells-no-nucleus")
