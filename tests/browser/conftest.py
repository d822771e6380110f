import pytest
from playwright.sync_api import expect

from tests.browser import lab as harness

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    if harness.CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with harness.chromium() as running:
        yield running


@pytest.fixture(scope="session")
def lab(browser, tmp_path_factory):
    """One JupyterLab server for the whole session."""
    with harness.serve(browser, tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def offline_page(browser):
    """A page with no network. The test fails if it asks for any, or if a script raises."""
    page, faults = browser.new_page(viewport={"width": 1000, "height": 900}, offline=True), []
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert not faults
