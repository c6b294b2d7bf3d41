"""How quick the viewer is in Chromium: `python -m benchmarks.viewer [MM2 [SLIDES]]`, by default 400 and 1,000.

The results are kept in the work folder, so only the first call waits for them.
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import tifffile
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.measure import WSISEG
from benchmarks.slides import WORK, build, fields
from wsiseg.results.ledger import read_ledger

SCREEN = {"width": 1600, "height": 1000}
JUMPS = 10
# µm per screen pixel: 40×, 20×, 10×, and the farthest at which outlines are drawn.
ZOOMS = (0.25, 0.5, 1.0, 1.6)
# Goes to an address, and gives the milliseconds until pixels and outlines are all drawn.
JUMP = """address => new Promise((resolve) => {
  const [view, start] = [document.getElementById("view"), performance.now()];
  const watch = new MutationObserver(() => view.ariaBusy === "false" && resolve(performance.now() - start));
  watch.observe(view, { attributeFilter: ["aria-busy"] });
  location.hash = address;
})"""


def results_of(slides: Path, name: str) -> Path:
    subprocess.run([*WSISEG, "run", slides, "-o", WORK / name], check=True, stdout=subprocess.DEVNULL)
    return WORK / name


def small_slides(count: int) -> Path:
    (folder := WORK / f"viewer/{count}-slides").mkdir(parents=True, exist_ok=True)
    images = fields(960)[:-1]
    for index in range(count):
        if not (path := folder / f"{index:04}.svs").exists():
            start = index // len(images) * 10
            rgb = images[index % len(images)][start : start + 512, :512]
            options = {"tile": (256, 256), "compression": "jpeg", "metadata": None}
            tifffile.imwrite(path, rgb, description="Aperio|MPP = 0.25", **options)
    return folder


@contextmanager
def opened(browser: Browser, results: Path) -> Iterator[tuple[Page, psutil.Process]]:
    """A new server, and a page on which its first slide is wholly drawn. Prints how long each took."""
    page, start = browser.new_page(viewport=SCREEN), time.perf_counter()
    with psutil.Popen([*WSISEG, "view", results, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            listening = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.wait_for_function("() => document.getElementById('view')?.ariaBusy === 'false'")
            drawn = time.perf_counter()
            print(
                f"  the address after {listening - start:.2f} s; list and whole picture {drawn - listening:.2f} s later"
            )
            yield page, server
        finally:
            page.close()
            server.terminate()


def large_slide(browser: Browser, mm2: float) -> None:
    results = results_of(build(mm2)[0], f"viewer/{mm2:g}mm2")
    [row] = read_ledger(results)
    print(f"{mm2:g} mm², {row.summary.nuclei:,} nuclei")
    rng = np.random.default_rng(0)
    with opened(browser, results) as (page, server):
        peak = 0
        for um in ZOOMS:
            seconds = []
            for x, y in rng.random((JUMPS, 2)) * (row.summary.width_px, row.summary.height_px):
                seconds.append(page.evaluate(JUMP, f"slide={row.folder.name}&x={x}&y={y}&um={um}") / 1000)
                peak = max(peak, server.memory_info().rss)
            print(f"  jumps at {um} µm/px: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
        print(f"  the server's memory: {peak / 1e9:.2f} GB")


def large_batch(browser: Browser, count: int) -> None:
    results = results_of(small_slides(count), f"viewer/{count}-results")
    print(f"{count:,} slides")
    with opened(browser, results) as (page, _):
        assert page.locator("#slides li").count() == count


def main(mm2: float = 400, count: float = 1000) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        large_slide(browser, mm2)
        large_batch(browser, int(count))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
