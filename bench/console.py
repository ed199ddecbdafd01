"""Prints the seconds that a page of the console takes in a new tab of Chromium, until a selector matches.

console.py URL SELECTOR
"""

import shutil
import sys
import time

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"]
# The browser's own clock starts with the navigation.
WAIT_FOR = "(selector) => document.querySelector(selector) && performance.now() / 1000"
START_SECONDS = 1.5

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
    # The browser's own start is not the page's time.
    time.sleep(START_SECONDS)
    page.goto(sys.argv[1], wait_until="commit")
    print(page.wait_for_function(WAIT_FOR, arg=sys.argv[2], timeout=120_000).json_value())
