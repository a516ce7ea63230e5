"""Launches the system's Chromium with Playwright."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Without these, Chromium makes background requests to Google.
OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
MISSING_CHROMIUM_MESSAGE = "needs Chromium: put it on PATH, or set TOCSIN_CHROMIUM"


def find_chromium():
    """Return the path of the executable, or None."""
    names = [override] if (override := os.environ.get("TOCSIN_CHROMIUM")) else EXECUTABLE_NAMES
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch_chromium():
    assert find_chromium(), MISSING_CHROMIUM_MESSAGE
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(), args=[*OFFLINE_FLAGS, "--disable-gpu"]
        )
        yield browser
        browser.close()
