"""The console's dead letters in headless Chromium, against gates on real Kafka."""

import json
import time
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from console import MARKUP, accessibility_faults, add_contract, rows, said, send, send_unchecked
from harness import PATIENCE, eventually, get
from playwright.sync_api import expect

PATCH = '[{"op": "replace", "path": "/payload/confidence", "value": 1}]'


def panel(page):
    return page.get_by_role("region", name="The letter", exact=True)


def test_a_letter_is_marked_edited_tried_and_replayed(site, page):
    gate = site.gate()
    send(site, 90)
    page.goto(f"{gate.url}/letters")
    rows(page).first.click()
    page.reload()
    expect(page.locator(".marked")).to_have_text('"confidence": 90.0,')
    expect(page.locator(".why")).to_contain_text("confidence_is_a_probability")
    expect(panel(page)).to_contain_text("this.confidence >= 0.0 && this.confidence <= 1.0")
    page.get_by_role("button", name="Edit and replay").click()
    dialog = page.get_by_role("dialog")
    record, replay = dialog.get_by_role("textbox").first, dialog.get_by_role("button", name="Replay")
    written = record.input_value()
    expect(dialog.locator(".marked")).to_have_text('"confidence": 90.0,')
    expect(dialog.locator(".marked")).to_be_in_viewport()
    record.fill("half done")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Edit and replay").click()
    expect(record).to_have_value("half done")
    for text, outcome in [
        (written, "1 would stay"),
        (written[:-1], "the record needs valid JSON"),
        (written.replace(": 90.0", ": 0.9"), "1 letter would pass"),
    ]:
        record.fill(text)
        expect(replay).to_be_disabled()
        dialog.get_by_role("button", name="Dry run").click()
        expect(dialog).to_contain_text(outcome)
    expect(dialog.locator(".diff")).to_have_text(["− /payload/confidence 90.0", "+ /payload/confidence 0.9"])
    assert len(site.staged()) == 1
    replay.click()
    expect(page.get_by_text("No open dead letters")).to_be_visible()
    expect(panel(page).get_by_text("Replayed with a fix by console@a")).to_be_in_viewport()
    expect(panel(page).locator(".diff")).to_have_text(["− /payload/confidence 90.0", "+ /payload/confidence 0.9"])
    assert eventually("it lands", lambda: site.run("tail"))[0]["record"]["payload"]["confidence"] == 0.9


def test_filters_live_in_the_address_and_a_change_takes_only_the_letters_that_were_there(site, page):
    gate = site.gate()
    send(site, *[2] * 60)
    send(site, 2, 2, agent="planner")
    page.goto(f"{gate.url}/letters")
    expect(rows(page)).to_have_count(50)
    page.get_by_role("button", name="Show older").click()
    expect(rows(page)).to_have_count(62)
    for name, value, outcome in [("Agent", "nobody", "No letter matches"), ("Since", "soon", "since: write 2026")]:
        page.get_by_role("combobox", name=name).fill(value)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.go_back()
    expect(page.get_by_role("combobox", name="Since")).to_have_value("")
    assert page.url.endswith("?agent=nobody")

    page.goto(f"{gate.url}/letters?agent=planner")
    expect(rows(page)).to_have_count(2)
    send(site, 2, agent="planner")
    page.get_by_role("button", name="Replay all").click()
    page.get_by_label("JSON Patch").fill(PATCH)
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(said(page)).to_contain_text("2 letters replayed.")
    expect(rows(page)).to_have_count(1)
    page.get_by_label("State").select_option("replayed")
    expect(rows(page)).to_have_count(2)


def open_letters(site):
    return [letter["record"]["payload"]["confidence"] for letter in site.run("dlq", "ls")]


@pytest.mark.parametrize("bound", ["until", "since"])
def test_a_relative_time_stays_where_it_was_when_the_list_was_loaded(site, page, bound):
    gate = site.gate()
    send(site, 2, 2)
    earlier_sent = time.monotonic()
    page.goto(gate.url)
    time.sleep(8)
    send(site, 3, 3, 3)
    # The bound falls between the two sends, however long they took.
    seconds = int(time.monotonic() - earlier_sent) - 1
    shown, others = (2, [3, 3, 3]) if bound == "until" else (3, [2, 2])
    page.goto(f"{gate.url}/letters?{bound}={seconds}s")
    expect(rows(page)).to_have_count(shown)
    page.get_by_role("button", name="Replay all").click()
    page.get_by_label("JSON Patch").fill(PATCH)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_contain_text(f"{shown} letters would pass")
    time.sleep(seconds)
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert open_letters(site) == others


def test_a_replay_takes_no_letter_that_its_dry_run_would_have_left(site, page):
    gate = site.gate()
    send(site, 2, 3)

    def allow(old, new):
        before = json.loads(get(f"{gate.url}/healthz"))["contracts"]["hash"]
        site.edit("step_drop.v1.avsc", f"this.confidence <= {old}", f"this.confidence <= {new}")
        eventually("the gate reloads", lambda: before not in get(f"{gate.url}/healthz"))

    allow("1.0", "2.0")
    page.goto(f"{gate.url}/letters")
    page.get_by_role("button", name="Replay all").click()
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 letter would pass, 1 would stay")
    allow("2.0", "3.0")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_role("main").get_by_text("replayed.")).to_be_visible()
    assert open_letters(site) == [3]


def test_discard_all_takes_the_listed_letters_whatever_their_timestamps(site, page):
    # A staging topic that the gate did not create keeps the producers' timestamps.
    admin = AdminClient({"bootstrap.servers": site.brokers})
    for created in admin.create_topics([NewTopic(f"{site.name}.staging", 1)]).values():
        created.result()
    gate, producer = site.gate(), Producer({"bootstrap.servers": site.brokers})

    def stage(minutes_from_now):
        before, timestamp = len(site.run("dlq", "ls")), int((time.time() + 60 * minutes_from_now) * 1000)
        producer.produce(f"{site.name}.staging", str(minutes_from_now).encode(), timestamp=timestamp)
        producer.flush(PATIENCE)
        eventually("it is refused", lambda: len(site.run("dlq", "ls")) > before)

    stage(0)
    stage(10)
    page.goto(f"{gate.url}/letters")
    expect(rows(page)).to_have_count(2)
    stage(-10)
    page.get_by_role("button", name="Discard all").click()
    page.get_by_label("Why").fill("old")
    page.get_by_role("dialog").get_by_role("button", name="Discard").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert [bytes.fromhex(letter["hex"]) for letter in site.run("dlq", "ls", "--reveal")] == [b"-10"]


def test_discard_all_shows_its_count_and_its_filter(site, page):
    gate = site.gate()
    send(site, *[2] * 60)
    send(site, 2, agent=MARKUP)
    for query, title, count in [
        ("", "all open letters", "61 letters"),
        (urlencode({"agent": MARKUP}), MARKUP, "1 letter"),
    ]:
        page.goto(f"{gate.url}/letters?{query}")
        page.get_by_role("button", name="Discard all").click()
        expect(page.get_by_role("dialog").get_by_role("button", name=f"Discard {count}")).to_be_enabled()
        expect(page.get_by_role("dialog")).to_contain_text(title)


def test_no_action_on_all_is_offered_while_a_filter_is_typed_but_not_applied(site, page):
    gate = site.gate()
    send(site, 2)
    send(site, 2, agent="planner")
    page.goto(f"{gate.url}/letters")
    expect(rows(page)).to_have_count(2)
    page.get_by_role("combobox", name="Agent").fill("planner")
    for name in ["Discard all", "Replay all"]:
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_role("button", name="Discard all")).to_be_enabled()


def test_a_dialog_closes_when_back_shows_another_list(site, page):
    gate = site.gate()
    send(site, 2)
    send(site, 2, agent="planner")
    page.goto(f"{gate.url}/letters?agent=planner")
    for name in ["Discard all", "Replay all"]:
        page.get_by_role("button", name="Clear").click()
        expect(rows(page)).to_have_count(2)
        page.get_by_role("button", name=name).click()
        page.go_back()
        expect(rows(page)).to_have_count(1)
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_headers_value_is_masked_until_reveal_is_pressed(site, page):
    gate, producer = site.gate(), Producer({"bootstrap.servers": site.brokers})
    send(site, 2)
    producer.produce(f"{site.name}.staging", site.staged()[0], headers={"authorization": "Bearer hunter2"})
    producer.flush(PATIENCE)
    eventually("it is refused", lambda: len(site.run("dlq", "ls")) == 2)
    page.goto(f"{gate.url}/letters")
    rows(page).first.click()
    expect(panel(page)).to_contain_text('"authorization": "<masked>"')
    page.get_by_role("button", name="Reveal").click()
    expect(panel(page)).to_contain_text("Bearer hunter2")


def test_the_keyboard_alone_finds_and_discards_letters(site, page):
    gate = site.gate()
    send(site, 2, 3, 4)
    page.goto(gate.url)
    expect(page.locator("#status")).to_have_text("Flowing")
    page.keyboard.type("3/rule_failed\n")
    page.wait_for_url("**/letters?reason=rule_failed")
    expect(rows(page)).to_have_count(3)
    page.keyboard.press("Escape")
    page.keyboard.type("jj\n")
    expect(panel(page)).to_contain_text('"confidence": 3.0')
    page.keyboard.type("xjxdread twice\n")
    expect(page.get_by_role("main").get_by_text("2 letters discarded.")).to_be_visible()
    assert [letter["closed"]["why"] for letter in site.run("dlq", "ls", "--state", "discarded")] == ["read twice"] * 2
    assert site.run("dlq", "ls")[0]["record"]["payload"]["confidence"] == 4
    said(page).get_by_role("button", name="Undo").press("Enter")
    expect(said(page)).to_contain_text("2 letters reopened.")
    expect(rows(page)).to_have_count(3)
    assert open_letters(site) == [2, 3, 4]
    site.run("dlq", "discard", "--all", "--why", "all read")
    assert site.run("dlq", "reopen", "--id", f"{site.name}.staging/0/0") == [{"reopened": 1}]
    assert [node["kind"] for node in site.run("trace", "--id", f"{site.name}.staging/0/0")] == ["refused"]
    assert open_letters(site) == [2]
    page.keyboard.press("Escape")
    expect(panel(page)).to_be_hidden()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("next and previous letter")


def test_an_operator_is_told_when_another_has_closed_the_letter_through_another_gate(site, new_page):
    gates, pages = [site.gate(), site.gate(name="b")], [new_page(), new_page()]
    send(site, 2)
    for gate, page in zip(gates, pages, strict=True):
        page.goto(f"{gate.url}/letters")
        rows(page).first.click()
    late, quick = pages
    late.get_by_role("button", name="Edit and replay").click()
    record = late.get_by_role("textbox", name="Record")
    record.fill(record.input_value().replace(": 2.0", ": 0.2"))
    late.keyboard.press("Control+Enter")
    expect(late.get_by_role("dialog")).to_contain_text("1 letter would pass")
    assert accessibility_faults(late) == []
    quick.get_by_role("button", name="Discard…").click()
    quick.keyboard.type("a duplicate\n")
    expect(said(quick)).to_contain_text("1 letter discarded.")

    late.get_by_role("button", name="Replay", exact=True).click()
    expect(said(late)).to_contain_text("Nothing was replayed. console@b has already discarded this letter")
    expect(said(late)).to_contain_class("warn")
    expect(panel(late).get_by_text("a duplicate")).to_be_in_viewport()
    assert len(site.staged()) == 1 and accessibility_faults(late) == []
    late.get_by_role("button", name="Reopen").click()
    expect(quick.get_by_role("button", name="Edit and replay")).to_be_visible()
    assert open_letters(site) == [2]


def test_cancel_stops_a_replay_and_advice_names_no_flag(site, page):
    gate, held = site.gate(), []
    send(site, 2, 2)
    producer = Producer({"bootstrap.servers": site.brokers})
    producer.produce(f"{site.name}.staging", b'{"plain": true}')
    producer.flush(PATIENCE)
    page.goto(f"{gate.url}/letters")
    expect(rows(page)).to_have_count(3)
    rows(page).first.click()
    page.get_by_role("button", name="Reveal").click()
    expect(page.locator(".record")).to_contain_text('"plain": true')
    page.get_by_role("button", name="Edit and replay").click()
    page.get_by_role("textbox", name="Record").fill('{"plain": false}')
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_contain_text("name one with “Write anew as contract”")
    assert "--" not in page.get_by_role("dialog").inner_text()
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Replay all").click()
    page.get_by_label("JSON Patch").fill(PATCH)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_contain_text("2 letters would pass")
    page.route("**/api/replay*", lambda route: held.append(route), times=1)
    page.get_by_role("button", name="Replay", exact=True).click()
    with page.expect_response("**/api/stop*"):
        page.get_by_role("button", name="Cancel").click()
    held[0].continue_()
    expect(said(page)).to_contain_text("Stopped. Nothing was replayed; 2 not sent.")
    assert len(site.staged()) == 3


def test_the_place_in_a_long_list_outlasts_an_action_and_the_mark_is_in_sight_at_any_width(site, page):
    fields = [{"name": "lines", "type": {"type": "array", "items": "int"}}, {"name": "total", "type": "int"}]
    add_contract(site, "bill.v1", fields, rules=[{"name": "free", "check": "this.total == 0", "message": "too dear"}])
    gate = site.gate()
    send_unchecked("bill", *[{"lines": [0] * 80, "total": total} for total in range(70, 0, -1)])
    page.goto(f"{gate.url}/letters")
    page.get_by_role("button", name="Show older").click()
    rows(page).nth(59).click()
    mark = panel(page).locator(".marked")
    expect(mark).to_have_text('"total": 60')
    expect(mark).to_be_in_viewport()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Edit and replay")).to_be_focused()
    scrolled = page.evaluate("scrollY")
    page.keyboard.type("dseen\n")
    expect(rows(page)).to_have_count(69)
    assert scrolled > 2000 and abs(page.evaluate("scrollY") - scrolled) < 120
    page.keyboard.press("j")
    expect(mark).to_have_text('"total": 61')

    page.keyboard.press("Escape")
    for width in [1100, 360]:
        page.set_viewport_size({"width": width, "height": 740})
        rows(page).nth(40).click()
        expect(mark).to_have_text('"total": 41')
        expect(mark).to_be_in_viewport()
        expect(page.get_by_role("button", name="Edit and replay")).to_be_in_viewport()
        page.keyboard.press("Escape")
        expect(rows(page).nth(40)).to_be_in_viewport()
