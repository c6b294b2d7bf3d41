import pytest

from tests.chromium import browser as browser


@pytest.fixture
def page(browser):
    """A page that must log no error and fetch nothing from the network."""
    page, complaints = browser.new_page(), []
    page.set_default_timeout(10_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
    yield page
    page.close()
    assert not complaints
