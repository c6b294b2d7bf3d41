"""A slide's report, as a reader meets it."""

import io
import json
import re
import shutil
import zipfile
from urllib.parse import unquote, urlparse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

import wsiseg
from tests.support import ROOT, field, outlines, spoil_tile, write_annotations, write_svs
from wsiseg.geometry import Box
from wsiseg.report import pictures
from wsiseg.report.pages import write_report
from wsiseg.results import colours
from wsiseg.results.figures import add_figures, neighbour_distances
from wsiseg.results.ground import read_ground
from wsiseg.results.summary import DAB_OUTSIDE, PICTURES, REPORT, SUMMARY, TABLE, read_summary
from wsiseg.results.table import open_table
from wsiseg.results.tally import Tally
from wsiseg.slides.slide import View

IHC = ROOT / "sample_data/synthetic-ihc.svs"
NAME = "=1+1 <u>é.svs"


def visit(page, folder):
    page.goto((folder / REPORT).as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    return page.inner_text("body")


def stored(folder):
    return json.loads((folder / PICTURES).read_bytes())


def redraw(folder, summary):
    tally = Tally(read_ground(folder), open_table(folder / TABLE), summary.types)
    add_figures(summary, tally, spacing := neighbour_distances(tally), folder)
    (folder / PICTURES).write_text(json.dumps(pictures.draw(stored(folder), tally, spacing, summary)))
    write_report(folder, summary)


def copy_of(result, tmp_path):
    return shutil.copytree(result.folder, tmp_path / "copy"), result.summary.model_copy(deep=True)


def strokes(page, selector):
    found = page.locator(selector).evaluate_all("paths => paths.map(path => getComputedStyle(path).stroke)")
    return {tuple(map(int, re.findall(r"\d+", each))) for each in found}


def place_on(page, selector, box):
    """The level-0 bounds of a shape, from where the browser drew it on its picture."""
    return page.locator(selector).first.evaluate(
        """(shape, box) => {
            const image = shape.closest(".frame").querySelector("img").getBoundingClientRect();
            shape.style.stroke = "none";
            const own = shape.getBoundingClientRect();
            const x = at => box[0] + (at - image.left) / image.width * (box[2] - box[0]);
            const y = at => box[1] + (at - image.top) / image.height * (box[3] - box[1]);
            return [x(own.left), y(own.top), x(own.right), y(own.bottom)];
        }""",
        list(box),
    )


@pytest.fixture(scope="module")
def ihc(client, tmp_path_factory):
    return wsiseg.run(IHC, tmp_path_factory.mktemp("ihc"), client=client)[0]


def test_it_leads_with_its_figures_and_links_to_its_files(sample, page):
    text = visit(page, sample.folder)
    assert page.inner_text(".lead").startswith(f"{sample.summary.nuclei} nuclei in")
    for words in ("research use", "Dense", "After normalisation", "Eosin", "Hits", "Panoptic quality", "Nearest"):
        assert words in text
    links = page.locator("nav a").evaluate_all("links => links.map(link => link.href)")
    linked = {sample.folder / unquote(urlparse(link).path) for link in links}
    assert {sample.folder / TABLE, sample.folder.parent / "index.html"} < linked
    assert all(path.exists() for path in linked)
    assert page.locator("#nuclei .outline").first.is_visible()
    page.uncheck("#outlines")
    assert page.locator("#nuclei .outline").first.is_hidden()


def test_crops_are_marked_on_the_overview_and_their_outlines_lie_on_the_nuclei(sample, page):
    visit(page, sample.folder)
    drawn = stored(sample.folder)
    box = Box(*drawn["crops"][0]["box"])
    assert place_on(page, "#tissue .place", drawn["overview"]["box"]) == pytest.approx(box, abs=2)
    assert page.locator("#tissue .label").all_inner_texts()[0] == page.locator("#nuclei .letter").first.inner_text()
    rings = []
    for start, steps in re.findall(r"M(.+?)l(.+?)z", "".join(kind["path"] for kind in drawn["crops"][0]["outlines"])):
        rings.append(np.array(re.findall(r"-?\d+", f"{start} {steps}"), int).reshape(-1, 2).cumsum(0) + box[:2])
    assert {shapely.Polygon(ring).wkt for ring in rings} == {each.wkt for each in outlines(sample.nuclei(box))}


def typed_copy(result, tmp_path):
    folder, summary = copy_of(result, tmp_path)
    table, summary.types = pq.read_table(folder / TABLE), ("epithelial", "immune", "<u>own")
    types = pa.array(summary.types).take(np.array([0, 0, 1, 2])[np.arange(len(table)) % 4])
    pq.write_table(table.set_column(table.column_names.index("cell_type"), "cell_type", types), folder / TABLE)
    redraw(folder, summary)
    return folder, summary


def test_typed_ihc_leads_with_its_epithelial_cells(ihc, page, tmp_path):
    folder, summary = typed_copy(ihc, tmp_path)
    assert "500 neighbouring epithelial cells" in visit(page, folder)
    assert f"{summary.figures['positive_percent_epithelial']:.1f}% of the epithelial cells" in page.inner_text(".lead")
    assert strokes(page, "#nuclei .outline") <= set(colours.POSITIVITY.values())
    page.check("#by-type")
    assert strokes(page, "#nuclei .outline") == set(colours.type_colours(summary.types))


def test_types(sample, page, tmp_path):
    folder, summary = typed_copy(sample, tmp_path)
    assert "carcinoma and normal glands alike" in visit(page, folder) and not page.locator("u").count()
    share, density = summary.figures["immune_percent"], summary.figures["immune_per_mm2"]
    assert f"Immune\n{share:.1f}%" in page.inner_text(".cards")
    assert f"{share:.1f}%\t{density:,.0f}" in page.inner_text("#types tr:has-text('Immune')")
    assert strokes(page, "#nuclei .outline") == set(colours.type_colours(summary.types))


def test_ihc_leads_with_its_index_and_shows_its_hot_spot(ihc, page):
    text, figures, spot = visit(page, ihc.folder), ihc.summary.figures, ihc.summary.hot_spot
    index = figures["positive_percent_epithelial"] or figures["positive_percent"]
    assert f"{index:.1f}% of the" in page.inner_text(".lead") and "eosin" not in text.lower()
    assert f"H-score\n{figures['h_score']:.3g}" in text and f"Allred score\n{figures['allred']:g}" in text
    drawn, circle = stored(ihc.folder), shapely.Point(spot.x_px, spot.y_px).buffer(spot.radius_um / 0.5).bounds
    assert place_on(page, "#tissue .hot-spot", drawn["overview"]["box"]) == pytest.approx(circle, abs=2)
    assert place_on(page, "#hot-spot .hot-spot", drawn["hot_spot"]["box"]) == pytest.approx(circle, abs=2)
    assert strokes(page, "#hot-spot .outline") == set(colours.POSITIVITY.values())
    nucleus = drawn["examples"][1]["below"][0]
    left, top, right, bottom = place_on(page, ".examples > div:nth-of-type(3) .outline", nucleus["box"])
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((nucleus["x_px"], nucleus["y_px"]), abs=2)


@pytest.mark.parametrize(("thresholds", "place"), [((0.33, 0.7, 1.05), "nucleus"), ((0.03, 0.5, 4), "ring")])
def test_other_thresholds_get_their_own_examples_without_the_slide(
    ihc, run, page, tmp_path, monkeypatch, thresholds, place
):
    shutil.copytree(ihc.folder.parent, tmp_path / "results")
    monkeypatch.setattr(View, "read", lambda *_: pytest.fail("The slide was read."))
    [result] = run(IHC, dab_thresholds=thresholds, dab_in=place)
    visit(page, result.folder)
    assert page.locator(".threshold").all_text_contents() == [f"{each:g}" for each in thresholds]
    nuclei, examples = result.table().to_pandas().set_index(["x_px", "y_px"]), stored(result.folder)["examples"]
    for grade, sides in enumerate(examples):
        for side, own_grade in (("below", grade), ("above", grade + 1)):
            rows = nuclei.loc[[(each["x_px"], each["y_px"]) for each in sides[side]]]
            assert (rows.positivity == own_grade).all()
            assert rows[result.summary.dab.column].tolist() == [each["dab"] for each in sides[side]]
            assert len(rows) or (nuclei.positivity == own_grade).sum() < 20
    if place == "nucleus":
        assert examples[1]["above"][0]["dab"] - examples[1]["below"][-1]["dab"] < 0.2


def test_a_hot_spot_that_left_its_photograph_is_not_drawn_over_other_pixels(ihc, page, tmp_path):
    folder, summary = copy_of(ihc, tmp_path)
    drawn = stored(folder)
    drawn["hot_spot_photograph"]["box"] = 1000, 1000, 1440, 1440
    (folder / PICTURES).write_text(json.dumps(drawn))
    redraw(folder, summary)
    assert "drawn from the table" in visit(page, folder)
    assert page.locator("#hot-spot .outline").count() and not page.locator("#hot-spot img").count()


def test_dab_outside_nuclei_is_said_in_place_of_an_index(ihc, page, tmp_path):
    folder, summary = copy_of(ihc, tmp_path)
    summary.flags = {DAB_OUTSIDE: "80% of the DAB lies outside nuclei."}
    write_report(folder, summary)
    lead = visit(page, folder).partition("Tissue and density")[0]
    assert "80% of the DAB lies outside" in lead and "--dab-in ring" in lead
    assert not re.search("positive|H-score|Allred|hot spot", lead, re.IGNORECASE)


def test_regions_are_drawn_and_the_rest_is_veiled(run, slide, page, tmp_path):
    for box in ((40, 60, 400, 300), (100, 100, 300, 250)):
        region = shapely.box(*box), {"objectType": "annotation", "name": "<u>nest"}
        [result] = run(slide, roi=write_annotations(tmp_path / "roi/a.geojson", region).parent)
        assert "not analysed" in visit(page, result.folder)
        assert place_on(page, "#tissue .region", (0, 0, 512, 512)) == pytest.approx(box, abs=2)
        assert "<u>nest" in page.locator("#tissue .label").all_inner_texts()
        seen = np.asarray(Image.open(io.BytesIO(page.locator(".density .frame").screenshot())).convert("RGB"))
        assert tuple(seen[20, 20]) == colours.OUTSIDE != tuple(seen[200, 200])


def test_the_map_of_an_array(run, slide, page, tmp_path):
    def core(name, x, y, is_missing=False):
        facts = {"objectType": "tmaCore", "name": name, "isMissing": is_missing, "metadata": {"Case ID": f"00{x}"}}
        return shapely.Point(x, y).buffer(110), facts

    cores = core("A-1", 130, 130), core("A-2", 380, 130, True), core("B-1", 130, 380)
    [result] = run(slide, roi=write_annotations(tmp_path / "roi/a.geojson", *cores).parent)
    assert "within 2 TMA cores" in visit(page, result.folder) and "00380" in page.inner_text("#regions table")
    first, missing, below = (each.bounding_box() for each in page.locator(".array path").all())
    assert first["x"] == below["x"] < missing["x"] and first["y"] == missing["y"] < below["y"]
    density = result.summary.regions[0].figures["nuclei_per_mm2"]
    assert page.locator(".array tspan").all_text_contents()[:4] == ["A-1", f"{density:,.0f}", "A-2", "missing"]


def test_empty_and_partial_slides_say_so_first(run, page, tmp_path):
    write_svs(tmp_path / "slides" / NAME, np.full((300, 300, 3), 245, np.uint8))
    spoil_tile(write_svs(tmp_path / "slides/holed.svs", field()[0]), 4)
    for result, words in zip(run(tmp_path / "slides"), ("No tissue was found", "could not be read"), strict=True):
        visit(page, result.folder)
        assert page.inner_text("h1") == result.summary.slide and not page.locator("u").count()
        assert words in page.locator(".concern").first.inner_text()
    assert page.locator(".unreadable").count()


def test_pictures_of_format_1(page, tmp_path):
    zipfile.ZipFile(ROOT / "tests/stored/format-1.zip").extractall(tmp_path)
    [folder] = (path.parent for path in tmp_path.glob(f"results/*/{SUMMARY}"))
    write_report(folder, summary := read_summary(folder / SUMMARY))
    text = visit(page, folder)
    assert "Eosin" in text and "After normalisation" in text and "Only the regions were analysed" in text
    assert strokes(page, "#nuclei .outline") == {colours.NUCLEUS}
    write_report(folder, summary.model_copy(update={"assay": None}))
    assert "Eosin" not in visit(page, folder)


def test_it_fits_a_tablet_and_paper(ihc, sample, page):
    for result in (ihc, sample):
        visit(page, result.folder)
        for media, width in (("screen", 768), ("print", 700)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 1000})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        kept_whole = "each => getComputedStyle(each.parentElement).breakInside == 'avoid'"
        assert all(heading.evaluate(kept_whole) for heading in page.locator("h2").all())
