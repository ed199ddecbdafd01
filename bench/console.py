"""Prints the seconds that a page of the console takes in a new tab of Chromium, until each selector matches.

console.py URL SELECTOR...
"""

import json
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
    waits = (page.wait_for_function(WAIT_FOR, arg=selector, timeout=120_000) for selector in sys.argv[2:])
    print(json.dumps([waited.json_value() for waited in waits]))
