"""A real browser, for the tests of the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 375, "height": 700}
WIDTHS = (390, 768, 1280)
expect.set_options(timeout=30_000)


# Not for the session: while Playwright is open its event loop is, and `asyncio.run` fails in other tests.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    # No name resolves but `rebound.test`, which stands for a site that points its name at this machine.
    rules = "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[rules, "--no-proxy-server"])


def overflows(page):
    """Whether the page scrolls sideways."""
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
