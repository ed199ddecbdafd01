import shutil
import sys

import pytest
from console import DESKTOP
from harness import BROKERS, GENERATED, PATIENCE, REFERENCE, TRIAL, WORKER, Server, Site, dropgate
from playwright.sync_api import sync_playwright

# The tests import what the generator writes today. Workers start after the process that writes it.
if not WORKER:
    for name, contracts in [("reference", REFERENCE), ("trial", TRIAL)]:
        dropgate("schemas", "gen", "python", "--contracts", contracts, "--out", GENERATED / name)
sys.path.insert(0, str(GENERATED))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Site(tmp_path, BROKERS) as site:
        yield site


@pytest.fixture
def own_broker(tmp_path):
    with Server("kafka", tmp_path) as broker:
        yield broker


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The address of a real Apicurio."""
    with Server("apicurio", tmp_path_factory.mktemp("apicurio")) as server:
        yield f"http://{server.address}/apis/ccompat/v6"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def new_page(browser):
    """Its pages fail the test for a script error, a breach of their policy, or a request to another host."""
    pages, faults = [], []

    def open_page(**options):
        page = browser.new_page(viewport=DESKTOP, color_scheme="light", reduced_motion="reduce", **options)
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda request: "127.0.0.1:" in request.url or faults.append(request.url))
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
