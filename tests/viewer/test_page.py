"""The viewer in Chromium. What is drawn is judged from the canvas's pixels."""

import base64
import json
import os
import re
import shutil
from urllib.parse import parse_qs, urlencode, urlsplit

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from playwright.sync_api import expect

import wsiseg
from tests.support import (
    ROOT,
    SAMPLE,
    SAMPLE_TRUTH,
    field,
    rows_of,
    write_annotations,
    write_leica,
    write_ome,
    write_svs,
)
from tests.viewer.serving import serving
from wsiseg.geometry import Box
from wsiseg.results import colours
from wsiseg.results.summary import SUMMARY, TABLE
from wsiseg.viewer.shown import LONGEST_UNCHECKED_S

DESKTOP, TABLET = {"width": 1280, "height": 720}, {"width": 768, "height": 1024}
OFFSET = (3001, 1503)
ODD_NAME = "<u>é &#1.svs"
REGION = shapely.box(100, 100, 400, 300)
MISSED = shapely.Point(100, 100).buffer(14)
expect.set_options(timeout=30_000)


def give_types(result):
    """Even ids are immune and odd ones epithelial, whatever the model said."""
    table = pq.read_table(result.folder / TABLE)
    types = pa.array(np.where(table["id"].to_numpy() % 2, "epithelial", "immune"))
    pq.write_table(table.set_column(table.column_names.index("cell_type"), "cell_type", types), result.folder / TABLE)
    result.summary.model_copy(update={"types": ("epithelial", "immune")}).save(result.folder / SUMMARY)


@pytest.fixture(scope="module")
def batch(client, tmp_path_factory):
    """(the server, each slide's result by its name)"""
    folder = tmp_path_factory.mktemp("viewer")
    write_leica(folder / "bounded.scn", field(768, 2)[0], (5000, 4000), OFFSET)
    write_ome(folder / "oblong.ome.tif", field(1300)[0][::2], (0.25, 0.5))
    inked = np.pad(field(400, 2)[0], ((0, 0), (0, 600), (0, 0)), constant_values=243)
    inked[:, 700:] = 20, 140, 60
    write_svs(folder / "inked.svs", inked, 0.5)
    write_svs(folder / ODD_NAME, field()[0])
    write_annotations(folder / "roi.geojson", (REGION, {"name": "<u>Front"}))
    # The truth lacks one nucleus, and has one on the glass.
    features = json.loads(SAMPLE_TRUTH.read_text())["features"]
    true = [shapely.geometry.shape(feature["geometry"]) for feature in features[1:]]
    write_annotations(folder / "truth.geojson", *((shape, {}) for shape in [*true, MISSED]))
    shutil.copy(SAMPLE, folder / "scored.svs")
    shutil.copy(ROOT / "sample_data/synthetic-ihc.svs", folder / "ihc.svs")
    (folder / "void.svs").touch()
    plain = "".join(f"{name},,\n" for name in ("bounded.scn", "oblong.ome.tif", "inked.svs", "ihc.svs", "void.svs"))
    manifest = f"slide,roi,truth\n{ODD_NAME},roi.geojson,\nscored.svs,,truth.geojson\n{plain}"
    (folder / "manifest.csv").write_text(manifest, encoding="utf-8")
    results = {r.summary.slide: r for r in wsiseg.run(folder / "manifest.csv", folder / "results", client=client)}
    give_types(results["bounded.scn"])
    with serving(folder / "results") as served:
        yield served, results


class Visitor:
    """A page that must raise no error and fetch nothing but from its server."""

    def __init__(self, page):
        self.page, self.complaints, self.address = page, [], None
        page.on("pageerror", lambda error: self.complaints.append(error))
        page.on("console", lambda line: "Failed to load" in line.text or self.complaints.append(line.text))
        page.on("request", lambda request: request.url.startswith(self.address) or self.complaints.append(request.url))

    def go(self, served, result=None, **place):
        self.address = served.address
        self.page.goto(served.address + (f"#{urlencode({'slide': result.folder.name} | place)}" if result else ""))
        return self.settle()

    def settle(self):
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self.page.wait_for_function("() => document.getElementById('view').ariaBusy === 'false'")
        return self.page

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def pixels(self):
        png = self.settle().evaluate("document.getElementById('view').toDataURL()").partition(",")[2]
        return cv2.imdecode(np.frombuffer(base64.b64decode(png), np.uint8), cv2.IMREAD_COLOR_RGB).astype(np.float32)

    def middle(self, side=160):
        pixels = self.pixels()
        top, left = ((length - side) // 2 for length in pixels.shape[:2])
        return pixels[top : top + side, left : left + side]

    def centre(self):
        """Of the canvas, on the page."""
        box = self.page.locator("#view").bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def place(self):
        """(x, y, µm per pixel), once the address has caught up."""
        self.settle().evaluate("new Promise((resolve) => setTimeout(resolve, 200))")
        parts = parse_qs(urlsplit(self.page.evaluate("location.href")).fragment)
        return [float(parts[key][0]) for key in ("x", "y", "um")]


@pytest.fixture
def visit(browser):
    visitors = []

    def visit(**options):
        visitors.append(Visitor(browser.new_page(**{"viewport": DESKTOP} | options)))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.page.close()
        assert not visitor.complaints


def count(pixels, colour):
    return int((np.abs(pixels - colour).max(2) < 25).sum())


def best_shift(image, other, reach=8):
    """How many pixels `other` has to move to lie best on `image`, and how alike they then are."""
    likeness = cv2.matchTemplate(image, other[reach:-reach, reach:-reach], cv2.TM_CCOEFF_NORMED)
    return np.abs(np.array(np.unravel_index(likeness.argmax(), likeness.shape)) - reach).max(), likeness.max()


def central_nucleus(result, where=lambda row: True):
    rows = result.table(["id", "x_px", "y_px", "area_um2", "positivity"]).to_pylist()
    middle = np.mean([(row["x_px"], row["y_px"]) for row in rows], 0)
    return min(filter(where, rows), key=lambda row: np.hypot(row["x_px"] - middle[0], row["y_px"] - middle[1]))


def at(row, um=0.05):
    return {"x": row["x_px"], "y": row["y_px"], "um": um}


@pytest.mark.parametrize(("name", "ratio"), [("bounded.scn", 1), ("oblong.ome.tif", 1), ("scored.svs", 2)])
def test_outlines_lie_on_their_nuclei_at_every_zoom(batch, visit, name, ratio):
    served, results = batch
    result, visitor = results[name], visit(device_scale_factor=ratio)
    row, mpp = central_nucleus(result), np.array(result.summary.settings.mpp)
    if name == "bounded.scn":
        assert row["x_px"] > OFFSET[0] and row["y_px"] > OFFSET[1]
    visitor.go(served, result, colour="none")
    visitor.press("f", "l")
    for um in (0.1, 0.3, 0.7, 1.5):
        visitor.go(served, result, **at(row, um), colour="none")
        filled = visitor.middle()
        visitor.press("o")
        bare = visitor.middle()
        visitor.press("o")
        drawn = (np.abs(filled - bare).max(2) > 25).astype(np.float32)
        offsets = (np.arange(len(drawn)) + 0.5 - len(drawn) / 2) * um / ratio
        columns, rows = (
            (offsets / size + row[key]).astype(int) for size, key in zip(mpp, ("x_px", "y_px"), strict=True)
        )
        box = Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
        mask = (result.mask()[box.within()] > 0)[np.ix_(rows - rows[0], columns - columns[0])].astype(np.float32)
        # The line makes each nucleus larger, so without a blur several shifts would fit alike.
        drawn, allowed = cv2.GaussianBlur(drawn, (0, 0), 2 * ratio), max(1, 0.6 * mpp[1] * ratio / um)
        for expected in (mask, -bare[..., 0]):
            shift, likeness = best_shift(drawn, expected)
            assert shift <= allowed and likeness > 0.45, (um, shift, likeness)


def test_zoomed_out_the_outlines_give_way_to_density(batch, visit):
    served, results = batch
    visitor = visit()
    page = visitor.go(served, results["scored.svs"], x=1024, y=1024, um=4)
    assert "Nuclei per mm²" in page.inner_text("#legend") and "500 µm" in page.get_attribute("#view", "aria-label")
    shown = visitor.middle(128)
    visitor.press("o")
    change = shown - visitor.middle(128)
    assert page.locator("#legend .ramp").is_hidden() and np.abs(change[:6, :6]).max() < 10
    # The lymphoid cluster at (1430, 1430) is the densest place, so it takes the ramp's yellow end.
    densest = np.unravel_index(cv2.blur(change[..., 1] - change[..., 2], (9, 9)).argmax(), (128, 128))
    assert np.abs(np.array(densest) * 16 - 1430).max() < 150


def test_the_scale_bar_is_as_long_as_it_says(batch, visit):
    served, results = batch
    visitor = visit()
    page = visitor.go(served, results["scored.svs"], x=1024, y=1024, um=0.4)
    assert page.get_attribute("#view", "aria-label").endswith("50 µm") and page.inner_text("#magnification") == "25×"
    assert (visitor.pixels()[-22, 14:154].max(1) < 60).sum() == 125


def test_colouring_by_type_and_hiding_one(batch, visit):
    served, results = batch
    result, visitor = results["bounded.scn"], visit()
    page = visitor.go(served, result, **at(central_nucleus(result, lambda row: row["id"] % 2 == 0)))
    assert page.input_value("#colouring") == "cell_type" and "Epithelial" in page.inner_text("#legend")
    assert count(visitor.middle(200), colours.TYPES["immune"]) > 200
    page.uncheck("#legend label:has-text('Immune') input")
    assert not count(visitor.pixels(), colours.TYPES["immune"]) and count(visitor.pixels(), colours.TYPES["epithelial"])
    visitor.press("c")
    assert count(visitor.middle(200), colours.NUCLEUS) > 200


def test_colouring_by_any_measurement(batch, visit):
    served, results = batch
    result, visitor = results["scored.svs"], visit()
    rows = sorted(result.table(["x_px", "y_px", "area_um2"]).to_pylist(), key=lambda row: row["area_um2"])
    for row, colour in zip((rows[0], rows[-1]), colours.bright_ramp(2), strict=True):
        page = visitor.go(served, result, **at(row), colour="area_um2")
        assert count(visitor.middle(240), colour) > 100 and "Area, µm²" in page.inner_text("#legend")
    offered = page.locator("#colouring option").all_inner_texts()
    assert {"Confidence", "Circularity", "Eosin"} <= set(offered) and "Positivity" not in offered
    page.select_option("#colouring", "confidence")
    expect(page.locator("#legend .ends span")).to_have_text(["0", "1"])


def test_positivity_and_the_hot_spot(batch, visit):
    served, results = batch
    result, visitor = results["ihc.svs"], visit()
    for grade in (0, 3):
        page = visitor.go(served, result, **at(central_nucleus(result, lambda row: row["positivity"] == grade)))  # noqa: B023
        assert count(visitor.middle(240), list(colours.POSITIVITY.values())[grade]) > 100
    assert "Negative" in page.inner_text("#legend") and "H-score" in page.inner_text("#figures")
    visitor.press("h", "o")
    spot, (x, y, um) = result.summary.hot_spot, visitor.place()
    assert (x, y) == pytest.approx((spot.x_px, spot.y_px), abs=1)
    pixels = visitor.pixels()
    rim = pixels[len(pixels) // 2, round(pixels.shape[1] / 2 + spot.radius_um / um) + np.arange(-2, 3)]
    assert count(rim[None], colours.HOT_SPOT)


def test_regions_and_left_out_areas(batch, visit):
    served, results = batch
    visitor = visit()
    page = visitor.go(served, results[ODD_NAME], x=400, y=200, um=0.25)
    assert (
        page.inner_text("h1") == ODD_NAME and page.inner_text("#places") == "<u>Front" and not page.locator("u").count()
    )
    shown = visitor.middle()
    assert count(shown[:, 78:82], colours.REGION) >= 160
    visitor.press("g", "l")
    change = np.abs(shown - visitor.middle()).max(2)
    assert not count(visitor.middle(), colours.REGION) and change[:, :70].max() == 0 and change[:, 100:].mean() > 20

    visitor.press("l")
    visitor.go(served, results["inked.svs"], x=850, y=200, um=0.5)
    assert "pen or ink" in page.inner_text("#legend") and "pen or ink" in page.inner_text("#flags")
    assert visitor.middle()[..., 0].min() > 100
    visitor.press("l")
    assert visitor.middle()[..., 0].max() < 40


def test_misses_and_false_nuclei(batch, visit):
    served, results = batch
    visitor = visit()
    page = visitor.go(served, results["scored.svs"], x=100, y=100, um=0.05)
    assert count(visitor.middle(), colours.MISS) > 200 and "Missed" in page.inner_text("#legend")
    page.mouse.click(*visitor.centre())
    expect(page.locator("#nucleus-name")).to_have_text("Missed nucleus")
    unlabelled = shapely.geometry.shape(json.loads(SAMPLE_TRUTH.read_text())["features"][0]["geometry"]).centroid
    visitor.go(served, results["scored.svs"], x=unlabelled.x, y=unlabelled.y, um=0.05)
    assert count(visitor.middle(300), colours.FALSE) > 200


def test_a_click_shows_the_row(batch, visit):
    served, results = batch
    row, visitor = central_nucleus(results["bounded.scn"]), visit()
    page = visitor.go(served, results["bounded.scn"], **at(row, 0.8))
    page.mouse.click(*visitor.centre())
    expect(page.locator("#nucleus-name")).to_have_text(f"Nucleus {row['id']}")
    assert f"Area\n{row['area_um2']:.3g} µm²" in page.inner_text("#nucleus-row")
    visitor.press("Escape")
    assert page.is_hidden("#nucleus")


def test_moving_about_and_the_address(batch, visit):
    served, results = batch
    visitor = visit()
    page = visitor.go(served, results["scored.svs"], x=1000, y=1000, um=0.5)
    left, top = visitor.centre()
    page.mouse.move(left, top)
    page.mouse.down()
    page.mouse.move(left + 100, top - 50)
    page.mouse.up()
    assert visitor.place() == [800, 1100, 0.5] and page.is_hidden("#nucleus")
    page.mouse.wheel(0, -240)
    expect(page.locator("#magnification")).to_have_text("40×")
    assert visitor.place() == pytest.approx([900, 1050, 0.25], abs=1)
    seen, address = visitor.pixels(), page.url
    page.reload()
    assert np.array_equal(visitor.pixels(), seen) and page.url == address

    page.click("#overview", position={"x": 40, "y": 120})
    assert visitor.place() == pytest.approx([512, 1536, 0.25], abs=15)
    visitor.press("0")
    assert visitor.place()[:2] == [1024, 1024]
    visitor.press("n")
    expect(page.locator("#notice")).to_contain_text("This slide failed: the file is empty")
    page.go_back()
    expect(page.locator("h1")).to_have_text("scored.svs")


def test_the_view_saves_as_a_png_and_matches_the_overlay(batch, visit):
    served, results = batch
    result, visitor = results["scored.svs"], visit()
    page = visitor.go(served, result, x=1430, y=1430, um=0.25, colour="area_um2")
    with page.expect_download() as download:
        page.keyboard.press("s")
    saved, shown = cv2.imread(download.value.path(), cv2.IMREAD_COLOR_RGB), visitor.pixels()
    assert download.value.suggested_filename == "scored.svs 1430 1430.png"
    assert np.array_equal(saved[: len(shown)], shown) and count(saved[len(shown) :], colours.bright_ramp(2)[1])
    overlay = np.asarray(result.overlay((1350, 1350, 1510, 1510), "area_um2"), np.float32)
    shift, likeness = best_shift(visitor.middle(), overlay)
    assert shift <= 1 and likeness > 0.8


def test_finding_slides(batch, visit):
    page = visit().go(batch[0])
    listed = page.locator("#slides li:visible .name")
    assert listed.count() == 7 and page.inner_text("#batch-progress") == "0 of 6 reviewed"
    page.click("#filters >> text=Flagged")
    assert listed.first.text_content() == "void.svs" and "scored.svs" not in listed.all_text_contents()
    page.click("#filters >> text=To review")
    page.fill("#search", "SVS ink")
    assert listed.all_text_contents() == ["inked.svs"]


def test_on_a_tablet_and_in_print(batch, visit):
    served, results = batch
    visitor = visit(viewport=TABLET, has_touch=True)
    page = visitor.go(served, results["scored.svs"], x=1000, y=1000, um=0.5)
    assert (
        page.locator("#view").bounding_box()["width"] == TABLET["width"] == page.evaluate("document.body.scrollWidth")
    )
    (left, top), touches = visitor.centre(), page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", [-50, 50]), ("touchMove", [-100, 100]), ("touchEnd", [])):
        points = [{"x": left + offset, "y": top} for offset in apart]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#magnification")).to_have_text("40×")
    page.tap("#show-batch")
    page.tap("#slides >> text=inked.svs")
    expect(page.locator("h1")).to_have_text("inked.svs")
    assert page.is_hidden("#batch") and page.is_hidden("#figures") and page.is_visible("#accept")

    visitor.settle().emulate_media(media="print")
    assert page.is_visible("#figures") and page.is_visible("#legend") and page.is_hidden("#accept")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) == 1


def test_reviewing_by_keyboard(run, tmp_path, visit):
    for index, name in enumerate("abc"):
        write_svs(tmp_path / f"slides/{name}.svs", field()[0][: 300 + index])
    run(tmp_path / "slides")
    visitor = visit()
    with serving(tmp_path / "results") as served:
        page = visitor.go(served)
        visitor.press("a", "n")
        expect(page.locator("h1")).to_have_text("b.svs")
        visitor.press("r")
        page.keyboard.type("Folds, <b>and</b> no focus")
        visitor.press("Enter")
        expect(page.locator("h1")).to_have_text("c.svs")
        visitor.press("a", "u", "p")
        expect(page.locator("#review-state")).to_contain_text("left out of pooled figures")
        expect(page.locator("#batch-progress")).to_have_text("2 of 3 reviewed")
        assert page.input_value("#note") == "Folds, <b>and</b> no focus"
    said = [(row["review"], row["review_note"]) for row in rows_of(tmp_path / "results")]
    assert said == [("accepted", ""), ("rejected", "Folds, <b>and</b> no focus"), ("", "")]
    visitor.press("a")
    expect(page.locator("#review-state")).to_contain_text("The review of b.svs was not saved")
    assert page.get_attribute("#reject", "aria-pressed") == "true"


def test_a_read_only_folder_takes_no_reviews(batch, visit, monkeypatch):
    served, results = batch
    # Permissions would not stop a superuser.
    monkeypatch.setattr(os, "access", lambda path, mode, **_: mode != os.W_OK)
    visitor = visit()
    page = visitor.go(served, results["scored.svs"], colour="none")
    assert page.is_disabled("#accept") and "read-only" in page.inner_text("#review-state")
    assert count(visitor.pixels(), colours.NUCLEUS) and served.review("scored.svs", "accepted")[0] == 400


def test_slides_appear_during_a_run_and_a_changed_one_is_taken_away(run, slide, tmp_path, visit):
    run(slide, min_age_minutes=60)
    visitor = visit()
    with serving(tmp_path / "results") as served:
        page = visitor.go(served)
        assert "waiting" in page.inner_text("#notice") and page.is_disabled("#accept")
        run(slide)
        expect(page.locator("#figures")).to_contain_text("Nuclei per mm²")
        assert visitor.pixels().std() > 10 and page.is_enabled("#accept")

        write_svs(slide, field()[0][::-1])
        page.wait_for_timeout(1000 * LONGEST_UNCHECKED_S)
        page.select_option("#colouring", "area_um2")
        expect(page.locator("#notice")).to_contain_text("has changed since it was analysed")
        assert np.ptp(visitor.pixels(), (0, 1)).max() == 0
        slide.unlink()
        page.reload()
        expect(page.locator("#notice")).to_contain_text("no longer at")
