from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.ndimage import center_of_mass

from tests.support import write_annotations
from wsiseg import SlideError
from wsiseg.evaluation import drawn
from wsiseg.evaluation.points import Centres, read_points
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box
from wsiseg.inputs.labelled import find_labelled
from wsiseg.slides.arrays import array_slide

SLIDE = array_slide("a.svs", "numpy", [np.zeros((400, 500, 3), np.uint8)], "YXC")
MPP = (0.5, 0.5)


def classed(kind, **more):
    return {"classification": {"name": kind}} | more


def listed(truth):
    return [(x, y, name) for (x, y), name in zip(truth.points.xy.tolist(), truth.points.classes, strict=True)]


def from_table(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return open_truth(tmp_path / "a.csv", SLIDE, MPP)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n10.5,20,Tumor\n30,40,\n",
        "\ufeffMy points;;\r\n\r\nClass;X;Y\r\nTumor;10,5;20\r\n;;\r\nNA;30;40\r\n",
        "x\ty\tclass\tname\tcolor\n10.5\t20.0\tTumor\t\t-3670016\n30\t40\n",
        "Image\tClassification\tCentroid X µm\tCentroid Y µm\na\tTumor\t5.25\t10\na\t\t15\t20\n",
        ',x_px,y_px,cell_type\n0, "10.5", 2e1 ,Tumor\n1,30,40,\n2,50,50,Ignore*\n',
    ],
)
def test_points_as_people_save_them(tmp_path, text):
    assert listed(from_table(tmp_path, text)) == [(10.5, 20, "Tumor"), (30, 40, "")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("10,20,Tumor\n", 'no columns are named "x" and "y"'),
        ('x,y\n"1,234",5\n', 'line 2: "1,234"'),
        ("x,y,class\n1,,Tumor\n", "line 2"),
        ("x,y,X\n1,2,3\n", "twice"),
        ("x,y\n1,1\n900,900\n", "1 of its 2 points lie off"),
    ],
)
def test_unfit_points_are_refused_with_the_cause(tmp_path, text, words):
    with pytest.raises(SlideError, match=f"a.csv.*{words}"):
        from_table(tmp_path, text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('a01e.,;-"\n\r\t '))
def test_any_table_is_read_or_refused(tmp_path, text):
    try:
        assert np.isfinite(from_table(tmp_path, f"x,y,class\n{text}").points.xy).all()
    except SlideError as error:
        assert "a.csv" in str(error)


def test_only_qupaths_tables_start_at_the_scan_bounds(tmp_path):
    for text, expected in (("x,y\n1,2", [1, 2]), ("x\ty\tclass\tname\tcolor\n1\t2", [101, 52])):
        (tmp_path / "a.tsv").write_text(text)
        assert read_points(tmp_path / "a.tsv", MPP, (100, 50)).xy.tolist() == [expected]


def test_qupaths_points_take_their_class_or_else_their_name(tmp_path):
    path = write_annotations(
        tmp_path / "a.geojson",
        (shapely.MultiPoint([(5, 5), (15, 5), (300, 300)]), classed("Tumor", name="first")),
        (shapely.Point(25, 5), {"name": "lymphocytes"}),
        (shapely.Point(35, 5), classed("Ignore*")),
        (shapely.box(0, 0, 50, 50), classed("Region*")),
        (shapely.box(200, 200, 400, 400), classed("Tumor")),
    )
    truth = open_truth(path, SLIDE, MPP)
    assert listed(truth) == [(5, 5, "Tumor"), (15, 5, "Tumor"), (25, 5, "lymphocytes")] and not truth.has_outlines
    assert truth.areas == [Box(0, 0, 50, 50)] and '"Tumor" areas beside a "Region*" (1)' in truth.notes[0]


def test_a_point_gives_its_class_to_the_outline_around_it(tmp_path, monkeypatch):
    monkeypatch.setattr(drawn, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(drawn, "BATCH", 2)
    nuclei = [(shapely.box(x, 0, x + 10, 10), classed("Nucleus", objectType="detection")) for x in (0, 20, 40)]
    hot_spot = shapely.box(0, 0, 30, 400), classed("Hot spot")
    path = write_annotations(tmp_path / "a.geojson", *nuclei, hot_spot, (shapely.Point(22, 2), classed("Stroma")))
    truth = open_truth(path, SLIDE, MPP)
    assert listed(truth) == [(5, 5, ""), (25, 5, "Stroma"), (45, 5, "")] and not truth.is_marked
    assert list(truth.read(SLIDE.canvas)[5, [5, 25, 45]]) == list(truth.points.ids)


def test_a_label_image_takes_its_classes_from_a_table(tmp_path):
    labels = np.zeros((400, 500), np.uint16)
    labels[0:10, 0:10], labels[20:30, 0:10] = 7, 900
    for folder, array in (("images", np.zeros((400, 500, 3), np.uint8)), ("labels", labels)):
        (tmp_path / folder).mkdir()
        Image.fromarray(array).save(tmp_path / folder / "a.png")
    (tmp_path / "classes").mkdir()
    (tmp_path / "classes/a.csv").write_text("ID;Class\n900;muscle\n")
    [item] = find_labelled(tmp_path, None, None)
    assert listed(open_truth(item.labels, SLIDE, MPP, item.classes)) == [(5, 5, ""), (5, 25, "muscle")]
    (tmp_path / "index.csv").write_text("image,labels,classes\nimages/a.png,labels/a.png,classes/a.csv\n")
    assert find_labelled(tmp_path, None, None) == [replace(item, name="images/a.png")]


@given(arrays(np.int32, (6, 8), elements=st.integers(-1, 4)))
def test_centres_from_pieces_are_those_of_the_whole(labels):
    centres = Centres()
    for box in Box(0, 0, 8, 6).cells(4, 3):
        centres.add(labels[box.within()], box)
    points = centres.points()
    assert list(points.ids) == sorted(set(labels[labels > 0]))
    assert np.allclose(points.xy, np.reshape(center_of_mass(labels > 0, labels, points.ids), (-1, 2))[:, ::-1] + 0.5)
