import os

import pytest
from playwright.sync_api import expect

from tests.support.chromium import MISSING_CHROMIUM_MESSAGE, find_chromium, launch_chromium

TIMEOUT_MS = 120_000  # only reached if a test hangs
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    """Not session-scoped: while Playwright runs, no other test can start an event loop."""
    if not (find_chromium() or os.environ.get("CI")):
        pytest.skip(MISSING_CHROMIUM_MESSAGE)
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """A function that opens a page. A console error or a request to another server fails the test.

    `expected_errors` are substrings of the permitted errors, and `extra_urls` permitted prefixes.
    """
    contexts, errors, external_urls = [], [], []

    def open_page(server, view="", expected_errors=(), extra_urls=(), **options):
        def record_error(message):
            is_expected = any(part in message.text for part in expected_errors)
            if message.type == "error" and not is_expected:
                errors.append(f"{message.text} at {message.location}")

        def record_request(request):
            if not request.url.startswith(allowed_urls):
                external_urls.append(request.url)

        allowed_urls = (server.url, "data:", *extra_urls)
        contexts.append(browser.new_context(**{"timezone_id": "UTC"} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("console", record_error)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", record_request)
        page.goto(f"{server.url}#/{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert (errors, external_urls) == ([], [])
