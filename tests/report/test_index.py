"""The batch's page, as a reader meets it."""

from urllib.parse import unquote

import pytest

from tests.report.batches import review, row, without_results
from tests.support import field, rows_of, write_svs
from wsiseg.report import comparison
from wsiseg.report.index import write_index
from wsiseg.results.cases import pool_cases
from wsiseg.results.journal import Note
from wsiseg.results.summary import DAB_OUTSIDE, THUMBNAIL

NAME = "=1+1 <u>é.svs"
NOT_SCORED = {"not scored": "There is no file of true nuclei."}
BLUR = {"blur": "About 40% of the tissue is out of focus."}


@pytest.fixture
def show(page, tmp_path):
    page.route(f"**/{THUMBNAIL}", lambda route: route.fulfill(body=""))

    def show(*rows):
        write_index(tmp_path / "index.html", rows, pool_cases(list(rows)))
        page.goto((tmp_path / "index.html").as_uri())

    return show


def names(page):
    return page.locator("#slides tbody tr:visible .slide > :first-child").all_inner_texts()


def line(page, name):
    return page.inner_text(f"#slides tr:has([data-value='{name}'])")


def test_what_needs_attention_comes_first_with_its_cause_and_remedy(show, page):
    wrong = {"pixel size": "The nuclei suggest about 0.25 µm/px."}
    show(
        *(row(f"fine-{number}", flags=NOT_SCORED | {"pen": "Some ink."}) for number in range(10)),
        row("soft", flags=BLUR),
        row("unsure", flags=BLUR, figures={"mean_confidence": 0.4}),
        without_results("waits", "pending"),
        row("wrong", flags=NOT_SCORED | wrong),
        without_results("x", "failed", "x: the file is cut short. Copy it again."),
    )
    assert names(page)[:6] == ["x", "wrong", "unsure", "soft", "waits", "fine-0"]
    assert page.inner_text(".lead") == "4 of 15 slides need attention. 1 is not finished."
    said = page.inner_text("#attention")
    for words in ("x: the file is cut short", "wrong: The nuclei suggest", "mpp column", "0.40", "Scan the slide"):
        assert words in said
    assert "fine-" not in said and "Not scored against true nuclei: 11 slides" in said
    assert page.locator("#slides tr:has(.serious, .caution)").count() == 3


def test_what_the_ledger_knows_shows_and_totals_keep_to_it(show, page):
    show(
        row("a", 1000, mpp_source="option"),
        row("copy", 1000, duplicate_of="a", flags=BLUR),
        row("good", 200, flags=BLUR, review=review("accepted", "<u>sharp enough")),
        row("bad", 40, flags=BLUR, review=review("rejected", "folded")),
        row("newer", 7000, weights="b", message="The review is damaged."),
        row("refused", 30, note=Note(status="failed", message="refused: was made with another --stain.")),
    )
    assert "0.5 µm/px, assumed" in line(page, "a") and "Duplicate of a" in line(page, "copy")
    assert "Accepted on 2026-01-02: <u>sharp enough" in line(page, "good") and "folded" in line(page, "bad")
    assert "compact b" in line(page, "newer") and "newer: The review is damaged." in page.text_content(".notes")
    assert page.locator(".concern li").all_inner_texts() == ["refused: was made with another --stain."]
    assert page.locator("#totals td.n:nth-child(4)").all_inner_texts() == ["1,230", "7,000"]
    assert "Left out: 1 duplicate and 1 rejected slide." in page.inner_text("#totals")


def test_cases_stand_side_by_side(show, page, monkeypatch):
    rows = [row("a", 1000, case="007", positive=0.1), row("b", 3000, case="007", positive=0.5)]
    rows += [row("c", case="8", positive=0.2), row("d", case="9", positive=0.7, flags={DAB_OUTSIDE: "Most is."})]
    rows += [row("e", case="007"), without_results("f", "failed", case="8")]
    show(*rows)
    he, ihc = page.locator("table.cases").all()
    assert he.locator("tbody tr").count() == 1
    first, second, membranous = ihc.locator("tbody tr").all()
    assert first.inner_text().split()[:5] == ["007", "a", "b", "4,000", "40.0%"]
    lengths = [each.locator(".track i").first.bounding_box()["width"] for each in (first, second)]
    assert lengths[0] == pytest.approx(2 * lengths[1], abs=1)
    assert first.locator(".track").first.locator("b").count() == 2
    assert "Left out: 1 slide without results" in second.inner_text()
    assert "(70.0%)" in membranous.inner_text() and not membranous.locator(".track").count()
    monkeypatch.setattr(comparison, "MAX_CASES", 2)
    show(*rows)
    assert "2 more rows are in cases.csv" in page.inner_text("#cases")


def test_sorting_and_filtering_survive_a_visit_to_a_report(show, page, tmp_path):
    show(
        without_results("gone", "failed"),
        row("liver 10", 900, case="A"),
        row("liver 9", 10_000, case="B"),
        row("lung", 2000, case="A"),
    )
    for expected in (["liver 10", "lung", "liver 9", "gone"], ["liver 9", "lung", "liver 10", "gone"]):
        page.click("[data-name=nuclei] button")
        assert names(page) == expected
    page.fill("#filter", " DONE  liver")
    assert names(page) == ["liver 9", "liver 10"]
    page.click("nav a[href='#all']")
    (tmp_path / "liver 9").mkdir()
    (tmp_path / "liver 9/report.html").write_text("<title>report</title>")
    page.click("#slides a:text('liver 9')")
    page.go_back()
    assert names(page) == ["liver 9", "liver 10"] and page.inner_text("#shown").startswith("2 of 4")


def test_every_column_fits_a_tablet_and_paper(show, page):
    name = "TCGA-A7-A0D9-01Z-00-DX2." + "F" * 60 + ".svs"
    figures = {"positive_percent_epithelial": 55.5, "epithelial_percent": 100, "tissue_mm2": 400}
    facts = {"scores": {"aji": 0.612}, "types": ("epithelial",), "flags": {DAB_OUTSIDE: "Most is."} | NOT_SCORED}
    show(row(name, 2_800_000, case="S26-000123", positive=0.5, figures=figures, **facts), row("b", case="1"))
    for media, width in (("screen", 1250), ("screen", 1024), ("screen", 768), ("screen", 400), ("print", 700)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 1000})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_run_writes_it(run, tmp_path, page):
    write_svs(tmp_path / "slides" / NAME, field()[0])
    run(tmp_path / "slides", "monday")
    results = tmp_path / "monday"
    page.goto((results / "index.html").as_uri())
    assert page.inner_text("h1") == "monday" and page.inner_text("#tally").startswith("1 slide · 1 done · as of")
    assert names(page) == [NAME] and not page.locator("u, #cases").count()
    page.wait_for_function("() => document.images[0].naturalWidth && !document.images[0].hidden")
    page.click(".slide a")
    page.click("text=All slides")
    assert page.inner_text("h1") == "monday"

    assert rows_of(results)[0]["slide"] == f"'{NAME}"
    assert "1+1" not in (results / "qupath_project.groovy").read_text()
    assert unquote((results / "qupath_slides.tsv").read_text().split("\t")[0]).endswith(NAME)
