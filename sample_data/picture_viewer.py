"""Takes the manual's picture of the viewer: `python sample_data/picture_viewer.py`. It needs Chromium on the PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

HERE = Path(__file__).parent
PICTURE = HERE.parent / "docs/viewer.jpg"
WSISEG = (sys.executable, "-m", "wsiseg")
SCREEN = {"width": 1280, "height": 720}
PLACE = "x=1220&y=1180&um=0.3"


def settle(page: Page) -> None:
    page.wait_for_timeout(300)
    page.wait_for_selector("#view[aria-busy=false]")


def take_picture(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=SCREEN, device_scale_factor=1.25)
        page.goto(address)
        link = page.get_attribute("#slides a:has-text('synthetic-he')", "href")
        page.goto(f"{address}{link}&{PLACE}")
        settle(page)
        page.screenshot(path=PICTURE, quality=80)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        subprocess.run([*WSISEG, "run", *sorted(HERE.glob("*.svs")), "-o", results], check=True)
        with subprocess.Popen([*WSISEG, "view", results, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
            try:
                take_picture(server.stdout.readline().strip())
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
