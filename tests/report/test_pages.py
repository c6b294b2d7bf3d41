import shutil
from urllib.parse import unquote

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support import field, rows_of, spoil_tile, write_svs
from wsiseg.report.pages import outliers
from wsiseg.results.summary import Summary

NAME = "=1+1 <u>é.svs"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    """A page that must log no error and fetch nothing from the network."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        page, complaints = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
        yield page
        assert not complaints


def test_a_report_has_its_pictures_and_a_switch_for_the_outlines(sample, page):
    page.goto((sample.folder / "report.html").as_uri())
    for words in ("research use", "Dense", "Doubtful", "After normalisation", "Panoptic quality", "Nearest neighbour"):
        assert words in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    assert page.locator(".outline").first.is_visible()
    page.uncheck("#outlines")
    assert page.locator(".outline").first.is_hidden()


def test_a_mixed_batch(run, tmp_path, page):
    write_svs(tmp_path / "slides" / NAME, field()[0])
    write_svs(tmp_path / "slides/glass.svs", np.full((300, 300, 3), 245, np.uint8))
    spoil_tile(write_svs(tmp_path / "slides/holed.svs", field()[0]), 4)
    (tmp_path / "slides/void.svs").touch()
    for result in run(tmp_path / "slides")[:3]:
        page.goto((result.folder / "report.html").as_uri())
        assert page.inner_text("h1") == result.summary.slide and not page.locator("u").count()

    def column(number):
        return page.locator(f"tbody tr:visible td:nth-child({number})").all_inner_texts()

    results = tmp_path / "results"
    page.goto((results / "index.html").as_uri())
    assert column(3) == ["failed", "partial", "empty", "done"] and column(2)[-1] == NAME
    page.click("text=Nuclei >> nth=1")
    page.locator("th button", has_text="Tissue").dblclick()
    assert column(2) == [NAME, "holed.svs", "glass.svs", "void.svs"]
    page.fill("input", "HOLED")
    assert column(2) == ["holed.svs"]
    page.click("a:text('holed.svs')")
    assert "could not be read" in page.inner_text(".flags")

    assert rows_of(results)[0]["slide"] == f"'{NAME}"
    assert "1+1" not in (results / "qupath_project.groovy").read_text()
    assert unquote((results / "qupath_slides.tsv").read_text().split("\t")[0]).endswith(NAME)


def test_an_outlier_is_named():
    slides = {
        str(density): Summary(slide="a", path="a", status="done", nuclei=1, figures={"nuclei_per_mm2": density})
        for density in (*range(5000, 6000, 100), 900)
    }
    assert {name: words for name, words in outliers(slides).items() if words} == {"900": ["low density"]}
