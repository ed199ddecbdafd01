"""The console in headless Chromium, against a gate on real Kafka."""

import json
import re
import shutil
import time
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from harness import BUILT, PATIENCE, eventually, free_port, get, run
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=PATIENCE * 1000)
MARKUP = "<img src=x onerror=\"document.title='driven'\"><b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """It fails the test for a script error, a breach of the page's policy, or a request to another host."""
    page, faults = browser.new_page(viewport={"width": 1360, "height": 800}, color_scheme="light"), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: "127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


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


def test_the_overview_is_live_and_each_cause_leads_to_its_letters(site, page):
    page.goto(site.gate().url)
    expect(page.locator("#status")).to_have_text("Flowing")
    expect(page.get_by_text("No dead letter is open.")).to_have_count(3)
    flat = page.get_by_role("img", name="Records a second").locator(".curve.good")
    send(site, *[0.5] * 200, 2, 2)
    send(site, 3, agent="planner")
    eventually("the curve rises", lambda: len(set(re.findall(r",([\d.]+)", flat.get_attribute("d")))) > 1)
    expect(page.get_by_role("img", name="Staging to sink").locator(".curve")).not_to_have_count(0)
    expect(page.get_by_role("img", name="Lag").locator(".curve")).to_have_count(1)
    expect(page.locator(".bars a")).to_have_text(
        ["rule_failed3", "confidence_is_a_probability3", "reader2", "planner1"]
    )
    page.locator(".bars a", has_text="planner").click()
    expect(rows(page)).to_have_count(1)
    assert page.url.endswith("/letters?agent=planner")


def test_a_letter_is_marked_edited_tried_and_replayed(site, page):
    gate = site.gate()
    send(site, 90)
    page.goto(f"{gate.url}/letters")
    rows(page).first.click()
    page.reload()
    expect(page.locator(".marked")).to_have_text('"confidence": 90.0,')
    expect(page.locator(".why")).to_contain_text("confidence_is_a_probability")
    page.get_by_role("button", name="Edit and replay").click()
    dialog = page.get_by_role("dialog")
    record, replay = dialog.get_by_role("textbox").first, dialog.get_by_role("button", name="Replay")
    written = record.input_value()
    for text, said in [
        (written, "1 would stay"),
        (written[:-1], "the record needs valid JSON"),
        (written.replace(": 90.0", ": 0.9"), "1 letter would pass"),
    ]:
        record.fill(text)
        expect(replay).to_be_disabled()
        dialog.get_by_role("button", name="Dry run").click()
        expect(dialog).to_contain_text(said)
    expect(dialog.locator(".diff")).to_have_text(["− /payload/confidence 90.0", "+ /payload/confidence 0.9"])
    assert len(site.staged()) == 1
    replay.click()
    expect(page.get_by_text("No open dead letters")).to_be_visible()
    expect(page.locator("aside")).to_contain_text("by console@a")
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
    page.get_by_label("JSON Patch").fill('[{"op": "replace", "path": "/payload/confidence", "value": 1}]')
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_role("main").get_by_text("2 letters replayed.")).to_be_visible()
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
    page.get_by_label("JSON Patch").fill('[{"op": "replace", "path": "/payload/confidence", "value": 1}]')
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
    for query, said, count in [
        ("", "all open letters", "61 letters"),
        (urlencode({"agent": MARKUP}), MARKUP, "1 letter"),
    ]:
        page.goto(f"{gate.url}/letters?{query}")
        page.get_by_role("button", name="Discard all").click()
        expect(page.get_by_role("dialog").get_by_role("button", name=f"Discard {count}")).to_be_enabled()
        expect(page.get_by_role("dialog")).to_contain_text(said)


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
    expect(page.locator("aside")).to_contain_text('"authorization": "<masked>"')
    page.get_by_role("button", name="Reveal").click()
    expect(page.locator("aside")).to_contain_text("Bearer hunter2")


def test_the_keyboard_alone_finds_and_discards_letters(site, page):
    gate = site.gate()
    send(site, 2, 3, 4)
    page.goto(gate.url)
    expect(page.locator("#status")).to_have_text("Flowing")
    page.keyboard.type("2/rule_failed\n")
    page.wait_for_url("**/letters?reason=rule_failed")
    expect(rows(page)).to_have_count(3)
    page.keyboard.press("Escape")
    page.keyboard.type("jj\n")
    expect(page.locator("aside")).to_contain_text('"confidence": 3.0')
    page.keyboard.type("xjxdread twice\n")
    expect(page.get_by_role("main").get_by_text("2 letters discarded.")).to_be_visible()
    assert [letter["closed"]["why"] for letter in site.run("dlq", "ls", "--state", "discarded")] == ["read twice"] * 2
    assert site.run("dlq", "ls")[0]["record"]["payload"]["confidence"] == 4
    page.keyboard.press("Escape")
    expect(page.locator("aside")).to_be_hidden()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("next and previous letter")


def test_a_records_text_stays_text_and_a_secret_stays_masked_through_an_edit(site, page):
    (site.folder / "contracts" / "note.v1.avsc").write_text(
        json.dumps(
            {
                "type": "record",
                "name": "Note",
                "doc": MARKUP,
                "stamped": False,
                "fields": [{"name": "secret", "type": "string", "sensitive": True}, {"name": "count", "type": "long"}],
                "rules": [{"name": MARKUP, "check": "this.count > 0", "message": MARKUP}],
            }
        )
    )
    site.run("schemas", "lock")
    gate, past_double = site.gate(), 2**53 + 1
    send(site, 2, agent=MARKUP, label=MARKUP)
    run(
        BUILT / "dropgate",
        "send",
        "--contract",
        "note",
        "--unchecked",
        input=json.dumps({"secret": "hunter2", "count": -past_double}),
    )
    site.run("run", "--agent", MARKUP, "--", "true")
    site.run("runs", "flush")
    for path in ["", "contracts", "runs", "letters"]:
        page.goto(f"{gate.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
    rows(page).last.click()
    expect(page.locator(".record")).to_contain_text(json.dumps(MARKUP))
    rows(page).first.click()
    expect(page.locator(".record")).to_contain_text("<masked")
    assert "hunter2" not in page.content() and page.locator("main img, main b").count() == 0
    page.get_by_role("button", name="Reveal").click()
    expect(page.locator(".record")).to_contain_text("hunter2")
    page.reload()
    page.get_by_role("button", name="Edit and replay").click()
    record = page.get_by_role("dialog").get_by_role("textbox").first
    record.fill(record.input_value().replace(": -", ": "))
    assert "hunter2" not in record.input_value()
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Replay", exact=True).click()
    assert eventually("it lands", lambda: site.run("tail", "--reveal"))[0]["record"] == {
        "secret": "hunter2",
        "count": past_double,
    }


def test_contracts_show_their_rules_with_hits_and_runs_their_endings(site, page):
    gate = site.gate()
    page.goto(f"{gate.url}/runs")
    expect(page.get_by_text("No runs in this time")).to_be_visible()
    for command in ["true", "false", "false"]:
        run(BUILT / "dropgate", "run", "--", command)
    site.run("runs", "flush")
    expect(page.locator(".tile")).to_have_text(["complete1", "failed2"])
    page.locator(".tile", has_text="failed").click()
    expect(rows(page)).to_have_count(2)

    send(site, 0.5, 2, 2)
    send(site, 2, checks=())
    page.get_by_role("link", name="Contracts").click()
    card = page.get_by_role("region", name="step_drop.v1")
    rule = card.locator("tr", has_text="confidence_is_a_probability")
    expect(rule.locator(".number")).to_have_text(["2", "1", "0"])
    expect(rule).to_contain_text("this.confidence <= 1.0")
    expect(card).to_contain_text("1 accepted")
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidense <= 1.0")
    expect(page.locator("#notices")).to_contain_text("did you mean `confidence`")


def test_loading_and_errors_show_and_the_page_recovers_with_the_gate(site, page):
    address = f"127.0.0.1:{free_port()}"
    gate, held = site.gate("--listen", address), []
    page.route("**/api/letters*", lambda route: held.append(route), times=1)
    page.goto(f"{gate.url}/letters")
    expect(page.get_by_text("Loading letters…")).to_be_visible()
    expect(page.locator("#status")).to_have_text("Flowing")
    gate.terminate()
    gate.wait(PATIENCE)
    held[0].continue_()
    expect(page.get_by_text("That did not load")).to_be_visible()
    expect(page.locator("#status")).to_have_text("No answer")
    site.gate("--listen", address)
    expect(page.locator("#status")).to_have_text("Flowing")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("No open dead letters")).to_be_visible()


def test_light_and_dark_follow_the_system_until_one_is_chosen_and_a_phone_needs_no_sideways_scroll(site, page):
    gate = site.gate()
    send(site, 2)
    page.goto(gate.url)

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 60

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Switch between light and dark").click()
    page.set_viewport_size({"width": 390, "height": 800})
    for path, sign in [("", ".bars a"), ("letters", "tbody tr"), ("contracts", "tbody tr")]:
        page.goto(f"{gate.url}/{path}")
        expect(page.locator(sign).first).to_be_visible()
        assert not is_dark() and page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_operators_token_is_the_password_and_another_sites_page_cannot_use_it(site, browser):
    token, config = "operator-0123456789", site.folder / "dropgate.toml"
    config.write_text(config.read_text().replace("[http]", f"[http]\noperator_token = '{token}'"))
    gate = site.gate("--listen", "0.0.0.0:0")
    send(site, 2)
    page = browser.new_page(http_credentials={"username": "any", "password": token})
    page.goto(f"{gate.url}/letters")
    expect(rows(page)).to_have_count(1)
    page.route("http://localhost:1234/", lambda route: route.fulfill(content_type="text/html", body="<p>elsewhere"))
    page.goto("http://localhost:1234/")
    with page.expect_response("**/api/discard*") as answer:
        page.evaluate(
            """(action) => document.body.appendChild(Object.assign(document.createElement("form"), {action, method: "post"})).submit()""",
            f"{gate.url}/api/discard?agent=reader",
        )
    assert answer.value.status == 403 and len(site.run("dlq", "ls")) == 1
    page.close()
