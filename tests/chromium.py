"""A real browser. It lasts for one module, since no other event loop can run beside Playwright's."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)
