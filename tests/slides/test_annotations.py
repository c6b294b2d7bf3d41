import gzip
import json

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.support import scores, spoil_tile, write_annotations
from wsiseg import SlideError
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box
from wsiseg.slides import annotation_files
from wsiseg.slides.annotation_files import read_annotations
from wsiseg.slides.annotations import inside
from wsiseg.slides.arrays import array_slide
from wsiseg.slides.opening import open_slide
from wsiseg.slides.regions import read_regions
from wsiseg.slides.sidecars import TRUTH_SUFFIXES, Sidecars

SLIDE = array_slide("a.svs", "numpy", [np.zeros((400, 500, 3), np.uint8)], "YXC")
MPP = (0.5, 0.5)
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
KEYS = st.sampled_from(["features", "geometry", "type", "coordinates", "properties", "classification", "name"])
documents = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["Polygon", "MultiPolygon", "GeometryCollection"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
)


@reusing_tmp_path
@given(documents)
def test_any_json_is_read_or_refused_by_name(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    try:
        assert all(each.polygon.is_valid for each in read_annotations(tmp_path / "a.json", SLIDE))
    except SlideError as error:
        assert str(error).startswith("a.json: ")


@reusing_tmp_path
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=4, max_size=12))
def test_a_freehand_outline_is_the_same_valid_polygon_in_both_formats(tmp_path, points):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    (tmp_path / "a.xml").write_text(f"<Annotations><Annotation><Region>{vertices}</Region></Annotation></Annotations>")
    write_annotations(tmp_path / "a.geojson", (shapely.Polygon(points), {}))
    aperio, qupath = (list(read_annotations(tmp_path / name, SLIDE)) for name in ("a.xml", "a.geojson"))
    assert aperio == qupath and all(each.polygon.is_valid for each in qupath)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(annotation_files, "MAX_BYTES", 1 << 20)
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(b" " * (2 << 20)))
    with pytest.raises(SlideError, match="limit of 1 MB"):
        list(read_annotations(tmp_path / "a.geojson.gz", SLIDE))


def test_regions_get_distinct_names_and_lose_what_is_ignored(tmp_path):
    tumour = {"classification": {"name": "Tumor"}}
    path = write_annotations(
        tmp_path / "a.geojson",
        (shapely.box(0, 0, 100, 100), tumour),
        (shapely.box(450, 0, 550, 100), tumour),
        (shapely.box(0, 0, 10, 10), {"classification": {"name": "Ignore*"}}),
        (shapely.box(20, 20, 30, 30), {"objectType": "detection"}),
    )
    assert [(r.name, r.polygon.area) for r in read_regions(path, SLIDE)] == [("Tumor", 9900), ("Tumor (2)", 5000)]


def test_only_marked_regions_count_as_labelled(tmp_path):
    path = write_annotations(tmp_path / "a.geojson", (shapely.box(0, 0, 200, 200), {}), (shapely.box(5, 5, 25, 15), {}))
    labels = open_truth(path, SLIDE, MPP).read(SLIDE.canvas)
    assert ((labels > 0).sum(), (labels >= 0).sum()) == (200, 200 * 200)


def test_a_binary_mask_is_split_and_a_wrong_size_is_refused(tmp_path):
    mask = np.zeros((400, 500), np.uint8)
    mask[5:9, 5:9] = mask[50:59, 50:59] = 255
    Image.fromarray(mask).save(tmp_path / "a.png")
    assert open_truth(tmp_path / "a.png", SLIDE, MPP).read(SLIDE.canvas).max() == 2
    Image.fromarray(mask[::2, ::2]).save(tmp_path / "a.png")
    with pytest.raises(SlideError, match="full size"):
        open_truth(tmp_path / "a.png", SLIDE, MPP)


@pytest.mark.parametrize("options", [{}, {"tile": (128, 128), "compression": "zlib"}])
def test_a_large_label_tiff_is_read_in_pieces(tmp_path, monkeypatch, options):
    monkeypatch.setattr("wsiseg.evaluation.label_images.MAX_WHOLE_IMAGE_PX", 1000)
    labels, box = np.arange(200_000, dtype=np.int32).reshape(400, 500), Box(100, 50, 300, 200)
    tifffile.imwrite(tmp_path / "a.tif", labels, **options)
    assert np.array_equal(open_truth(tmp_path / "a.tif", SLIDE, MPP).read(box), labels[box.within()])
    if options:
        spoil_tile(tmp_path / "a.tif", 0)
        with pytest.raises(SlideError, match="cannot be read as a label image"):
            open_truth(tmp_path / "a.tif", SLIDE, MPP).read(box)


def test_real_aperio_xml_gives_the_published_labels(shared):
    folder = shared / "nuclei/monuseg-test"
    xml = min((folder / "xml").iterdir())
    slide = open_slide(next((folder / "images").glob(f"{xml.stem}.*")))
    drawn, saved = (open_truth(p, slide, (0.25, 0.25)) for p in (xml, folder / f"labels/{xml.stem}.png"))
    assert scores(saved.read(slide.canvas), drawn.read(slide.canvas))["aji"] > 0.97


@given(st.integers(0, 200), st.integers(1, 150), st.floats(0.5, 3))
def test_a_pixel_is_inside_if_its_centre_is(centre, radius, scale):
    ring = shapely.Point(centre, 90).buffer(radius) - shapely.Point(centre, 70).buffer(radius / 3)
    y, x = (np.mgrid[5:140, -9:300] + 0.5) * scale
    assert np.array_equal(inside(ring, Box(-9, 5, 300, 140), (scale, scale)), shapely.intersects_xy(ring, x, y))


def test_a_numbered_name_is_never_given_twice(tmp_path):
    path = write_annotations(
        tmp_path / "a.json", *((shapely.box(0, 0, 9, 9), {"name": n}) for n in ("A", "A", "A (2)"))
    )
    assert [region.name for region in read_regions(path, SLIDE)] == ["A", "A (3)", "A (2)"]


ASAP = """<ASAP_Annotations><Annotations>
<Annotation Name="a" Type="Polygon" PartOfGroup="Tumor"><Coordinates>
 <Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="10,5" Y="10"/>
 <Coordinate Order="1" X="10,5" Y="0"/><Coordinate Order="3" X="0" Y="10"/></Coordinates></Annotation>
<Annotation Name="b" Type="PointSet" PartOfGroup="None"><Coordinates>
 <Coordinate Order="0" X="1" Y="1"/><Coordinate Order="1" X="9" Y="1"/><Coordinate Order="2" X="5" Y="7"/>
</Coordinates></Annotation>
</Annotations><AnnotationGroups><Group Name="Tumor" PartOfGroup="None"/></AnnotationGroups></ASAP_Annotations>"""
HALO = """<Annotations><Annotation Name="Tumor" Visible="True"><Regions>
<Region Type="Rectangle" NegativeROA="0"><Vertices><V X="0" Y="0"/><V X="100" Y="100"/></Vertices></Region>
<Region Type="Polygon" NegativeROA="1"><Vertices>
 <V X="10" Y="10"/><V X="60" Y="10"/><V X="60" Y="60"/><V X="10" Y="60"/></Vertices></Region>
<Region Type="Ellipse" NegativeROA="0"><Vertices><V X="20" Y="20"/><V X="40" Y="30"/></Vertices></Region>
<Region Type="Ruler" NegativeROA="0"><Vertices><V X="0" Y="0"/><V X="9" Y="9"/></Vertices></Region>
<Region Type="Pin" NegativeROA="0"><Vertices><V X="5" Y="5"/></Vertices></Region>
</Regions></Annotation></Annotations>"""


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.xml", ASAP, [("annotation", "Tumor", 105), ("points", "", 0)]),
        ("a.annotations", HALO, [("annotation", "Tumor", 7500), ("annotation", "Tumor", 157), ("points", "Tumor", 0)]),
    ],
)
def test_other_viewers_xml(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    found = read_annotations(tmp_path / name, SLIDE)
    assert [(each.role, each.kind, round(each.polygon.area)) for each in found] == expected


@pytest.mark.parametrize("spoil", [lambda data: data[:-20], lambda data: data[:12] + b"\xff" * 20 + data[32:]])
def test_a_damaged_archive_is_called_damaged(tmp_path, spoil):
    whole = write_annotations(tmp_path / "a.json", (shapely.Point(50, 50).buffer(20), {})).read_bytes()
    (tmp_path / "a.geojson.gz").write_bytes(spoil(gzip.compress(whole)))
    with pytest.raises(SlideError, match=r"a\.geojson\.gz: damaged"):
        read_regions(tmp_path / "a.geojson.gz", SLIDE)


def test_a_zip_or_table_counts_only_where_a_slide_has_nothing_else(tmp_path):
    for name in ("a.png", "a.csv", "b.zip", "c.geojson.zip"):
        (tmp_path / name).touch()
    sidecars = Sidecars(tmp_path, TRUTH_SUFFIXES)
    assert [sidecars.find(f"{name}.svs").name for name in "abc"] == ["a.png", "b.zip", "c.geojson.zip"]
