"""The batch's page with made-up slides, and what matplotlib's ticks would cost: `python -m benchmarks.pages`."""

import shutil
import time

import numpy as np
import typer
from playwright.sync_api import sync_playwright

from benchmarks.measure import fresh
from benchmarks.tables import timed
from tests.report.batches import row, without_results
from wsiseg.report.frames import jpeg
from wsiseg.report.index import write_index
from wsiseg.results.cases import pool_cases
from wsiseg.results.ledger import Row
from wsiseg.results.summary import THUMBNAIL
from wsiseg.results.sums import USUAL_TYPES

DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def batch(count: int) -> list[Row]:
    """Cases of two H&E slides and one IHC slide. One in twenty is blurred, and one in fifty has failed."""
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        name, case = f"S26-{number // 3:05}_{number % 3}.svs", f"S26-{number // 3:05}"
        if number % 50 == 49:
            rows.append(without_results(name, "failed", "the file is cut short. Copy it again.", case))
            continue
        shares = {
            f"{kind}_percent": 100 * share for kind, share in zip(USUAL_TYPES, rng.dirichlet([5, 2, 3, 1]), strict=True)
        }
        facts = {"flags": {"blur": "About 30% of the tissue is out of focus."} if number % 20 == 7 else {}}
        facts |= {"positive": rng.random() if number % 3 == 2 else None, "types": USUAL_TYPES, "figures": shares}
        rows.append(row(name, int(rng.lognormal(8.5, 0.3)), case=case, **facts))
    return rows


def main(slides: int = 1000) -> None:
    with timed("Importing matplotlib's ticks"):
        import matplotlib.ticker  # noqa: F401
    results, rows = fresh("pages"), batch(slides)
    for each in rows:
        (results / each.name).mkdir(parents=True)
        (results / each.name / THUMBNAIL).write_bytes(jpeg(np.full((120, 160, 3), (220, 170, 200), np.uint8)))
    pooled, index = pool_cases(rows), results / "index.html"
    with timed(f"Writing the page of {slides:,} slides"):
        write_index(index, rows, pooled)
    print(f"Its size: {index.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for title, act in {
            "Opening it": lambda: page.goto(index.resolve().as_uri()),
            "Sorting": lambda: page.click("[data-name=nuclei] button"),
            "Filtering": lambda: page.fill("#filter", "ihc blur"),
        }.items():
            start = time.perf_counter()
            act()
            page.evaluate(DRAWN)
            print(f"{title}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    typer.run(main)
