"""What the tests of the console share."""

import json
import re

from harness import BUILT, CACHE, PATIENCE, run
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=\"document.title='driven'\"><b>"
DESKTOP = {"width": 1360, "height": 800}
PHONE = {"width": 360, "height": 740}


def send(site, *confidences, agent="reader", label="lease", checks=("--unchecked",)):
    drops = [
        {"document_id": "d", "payload": {"kind": "classify", "label": label, "confidence": one}} for one in confidences
    ]
    sent = run(
        BUILT / "dropgate",
        "send",
        "--contract",
        "step_drop",
        "--agent",
        agent,
        *checks,
        input="\n".join(map(json.dumps, drops)),
    )
    assert sent.returncode < 2, sent


def rows(page):
    return page.locator("tbody tr")


def add_contract(site, file, fields, **more):
    """An unstamped one, which gets its id at once."""
    schema = {"type": "record", "name": file.split(".")[0].title(), "stamped": False, "fields": fields, **more}
    (site.folder / "contracts" / f"{file}.avsc").write_text(json.dumps(schema))
    site.run("schemas", "lock")


def send_unchecked(contract, *records):
    sent = run(
        BUILT / "dropgate", "send", "--contract", contract, "--unchecked", input="\n".join(map(json.dumps, records))
    )
    assert sent.returncode < 2, sent


def said(page):
    """The outcome of the last action."""
    return page.locator(".toast .notice")


def follow_count(page, link, letters):
    """Checks that a count has this number, and leads to as many letters."""
    expect(link).to_have_text(re.compile(rf"(^|\D){letters}($|\D)"))
    link.click()
    expect(page.get_by_text(re.compile(f"^{letters} letters?, newest first"))).to_be_visible()
    page.go_back()


def accessibility_faults(page):
    """What axe-core finds in either theme."""
    page.evaluate((CACHE / "node" / "node_modules" / "axe-core" / "axe.min.js").read_text())
    faults = []
    for theme in ["dark", "light"]:
        page.emulate_media(color_scheme=theme)
        violations = page.evaluate("axe.run().then((results) => results.violations)")
        faults += [(theme, found["id"], node["html"]) for found in violations for node in found["nodes"]]
    return faults
