"""The console's other pages in headless Chromium, against gates on real Kafka."""

import itertools
import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from confluent_kafka import Producer
from console import (
    DESKTOP,
    MARKUP,
    PHONE,
    accessibility_faults,
    add_contract,
    follow_count,
    rows,
    said,
    send,
    send_unchecked,
)
from flavours import classified, request
from harness import BUILT, PATIENCE, ROOT, eventually, free_port, get, run
from playwright.sync_api import expect
from reference.contracts import ResearchRequest

from dropgate import Door, Run, Stage


def stage_text(site, text):
    producer = Producer({"bootstrap.servers": site.brokers})
    producer.produce(f"{site.name}.staging", text)
    producer.flush(PATIENCE)


def ask(*questions):
    with Door(ResearchRequest, Run("asker", run_id="run-7")) as door:
        for receipt in [door.publish(request(question)) for question in questions]:
            receipt.confirm(PATIENCE)


def answer_all(site):
    """Runs a stage that fails for one question, until nothing waits for it."""

    def answer(drop, out):
        assert drop.body.question != "poison", "it cannot be read"
        out.publish(classified(drop.body.question))

    # Playwright has an event loop on this thread.
    with ThreadPoolExecutor() as pool:
        return pool.submit(Stage(ResearchRequest, site.name, answer, attempts=1).run, until_drained=True).result()


def edge(page, title):
    return page.locator(f'.edge[title="{title}"]')


def test_the_logic_of_charts_times_and_the_graph():
    ran = run("node", "--test", "--test-reporter=tap", ROOT / "tests" / "console" / "logic.test.js")
    assert ran.returncode == 0 and "# pass 0" not in ran.stdout, ran.stdout


def test_the_overview_is_live_and_each_count_leads_to_its_letters(site, page):
    page.goto(site.gate().url)
    expect(page.locator("#status")).to_have_text("Flowing")
    expect(page.get_by_text("No dead letter is open.")).to_have_count(3)
    flat = page.get_by_role("img", name="Accepted a second").locator(".curve.good").last
    send(site, *[0.5] * 200, 2, 2)
    eventually("the curve rises", lambda: len(set(re.findall(r",([\d.]+)", flat.get_attribute("d")))) > 1)
    send(site, 3, agent="planner")
    send(site, 2, agent="careful", checks=())
    stage_text(site, b"text")
    expect(page.get_by_role("img", name="Staging to sink").locator(".curve")).not_to_have_count(0)
    expect(page.get_by_role("img", name="Lag").locator(".curve")).not_to_have_count(0)
    counts = {
        "rule_failed": 3,
        "bad_frame": 1,
        "confidence_is_a_probability": 3,
        "reader": 2,
        "planner": 1,
        "(no agent)": 1,
    }
    expect(page.locator(".bars a")).to_have_text([f"{name}{count}" for name, count in counts.items()])
    expect(page.locator(".bars div")).to_have_text(["rule_failed1", "confidence_is_a_probability1", "careful1"])
    for name, count in counts.items():
        follow_count(page, page.locator(".bars a", has_text=name), count)

    # The counts change, and are reordered, in the middle of a click.
    page.locator(".bars a", has_text="planner").hover()
    page.mouse.down()
    send(site, 3, 3, agent="planner")
    with page.expect_response(lambda answer: "api/overview" in answer.url and answer.json()["letters"]["total"] == 6):
        pass
    page.mouse.up()
    page.wait_for_url("**/letters?agent=planner")


def test_the_fleet_is_the_same_at_any_gate_and_leads_to_a_stages_letters_and_their_trace(site, page):
    first, second = site.gate(), site.gate(name="b")
    ask("one", "poison", "two")
    assert answer_all(site).set_aside == 1
    ask("waits")
    send(site, 0.5, 2, 2)
    reading, writing = f"research_request → {site.name}", f"{site.name} → step_drop"
    # The route has one partition, so one of the gates judges nothing.
    for gate in [first, second]:
        page.goto(f"{gate.url}/fleet")
        expect(edge(page, reading)).to_contain_text(re.compile(r"stuck.*lag [1-9]\d*, oldest \d.*1 letter"))
        expect(edge(page, "reader → step_drop")).to_contain_text(re.compile(r"mostly refused.*[1-9]/s.*2 letters"))
        expect(page.locator(".edge .title")).to_contain_text(["asker → research_request", reading, "reader", writing])
    expect(page.locator(".node.actor.bad")).to_have_text(f"{site.name}stuck")
    follow_count(page, edge(page, "reader → step_drop").get_by_role("link"), 2)
    follow_count(page, edge(page, reading).get_by_role("link"), 1)

    page.get_by_role("link", name="Dead letters").click()
    expect(rows(page)).to_contain_text(["rule_failed", "rule_failed", f"handler_failed in {site.name}"])
    rows(page).last.click()
    assert "cannot be read" not in page.content()
    page.get_by_role("button", name="Reveal").click()
    expect(page.get_by_text("it cannot be read")).to_be_visible()
    page.get_by_role("button", name="Edit and replay").click()
    record = page.get_by_role("textbox", name="Record")
    record.fill(record.input_value().replace("poison", "mended"))
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(said(page)).to_contain_text("1 letter replayed.")
    expect(page.locator(".letter .diff")).to_have_text(['− /question "poison"', '+ /question "mended"'])
    assert answer_all(site).done == 2
    eventually("the outputs land", lambda: len(site.run("tail", "--agent", site.name)) == 4)

    page.locator(".letter").get_by_role("link", name="Trace").click()
    steps = page.locator(".trace li")
    expect(steps).to_contain_text(["research_request.v1 from asker", "replayed by console@b"])
    expect(steps.nth(1)).to_have_attribute("aria-level", "2")
    steps.first.get_by_role("link", name="run run-7").click()
    expect(steps).to_have_count(len(site.run("trace", "--run", "run-7")))
    page.get_by_role("link", name=re.compile("^letter ")).click()
    expect(page.locator(".letter")).to_contain_text("Replayed with a fix")


def test_a_trace_shows_its_progress_and_can_be_stopped(site, page):
    gate, held = site.gate(), []
    send(site, *[0.5] * 300)
    page.route("**/api/trace*", lambda route: held.append(route), times=1)
    page.goto(f"{gate.url}/trace")
    page.get_by_role("combobox", name="Stamp field").fill("agent=reader")
    page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_be_visible()
    # The gate does the work, and its answer is kept from the page.
    assert len(held[0].fetch().json()["nodes"]) == 300
    expect(page.get_by_text(re.compile(rf"Reading {site.name}\.sink: [1-9]\d+%"))).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Start again").click()
    expect(page.locator(".trace li")).to_have_count(300)


def test_a_contract_shows_what_it_needs_and_each_count_leads_to_its_letters(site, page):
    def part(name):
        rule = {"name": f"positive_{name}", "check": "this.size > 0", "message": "too small"}
        return {"type": "record", "name": name, "fields": [{"name": "size", "type": "int"}], "rules": [rule]}

    fields = [{"name": "lid", "type": part("Lid")}, {"name": "base", "type": part("Base")}]
    label = {"name": "label", "type": "string", "doc": "What is printed on it.", "default": "", "maxLength": 3}
    add_contract(site, "box.v1", fields)
    add_contract(site, "box.v2", [*fields, label])
    # Lint objects to two rules of one name, and a gate takes them.
    for version, name in itertools.product([1, 2], ["Lid", "Base"]):
        site.edit(f"box.v{version}.avsc", f"positive_{name}", "positive")
    gate = site.gate()
    boxes = [{"lid": {"size": lid}, "base": {"size": base}} for lid, base in [(0, 1), (1, 0), (1, 0), (1, 1)]]
    send_unchecked("box.v2", *boxes)
    send_unchecked("box.v1", boxes[0])
    send(site, 2)
    send(site, 2, checks=())
    stage_text(site, b"text")

    page.goto(f"{gate.url}/contracts")
    expect(rows(page).locator("strong")).to_contain_text(["box", "step_drop", "(no contract)"])
    expect(rows(page).first.locator(".number")).to_have_text(["4", "0", "0", "4", "1"])
    expect(rows(page).nth(1).locator(".number")).to_have_text(["1", "1", "0", "1", "0"])
    follow_count(page, rows(page).first.locator(".number a"), 4)
    follow_count(page, rows(page).nth(2).locator(".number a"), 1)

    page.get_by_role("link", name="box", exact=True).click()
    rules = page.locator(".rules tbody tr")
    expect(rules).to_contain_text(["on Base", "on Lid"])
    follow_count(page, rules.first.get_by_role("link"), 2)
    follow_count(page, rules.last.get_by_role("link"), 1)
    expect(page.locator(".fields tr", has_text="label").locator("td")).to_have_text(
        ["labelWhat is printed on it.", "string", '""', "maxLength 3"]
    )
    expect(page.locator("details .diff")).to_have_text(['+ Box.label: string, default "", maxLength 3'])
    for text, verdict in [
        ("{", "malformed"),
        (json.dumps(boxes[0]), "positive at /lid/size"),
        (json.dumps(boxes[3]), "It passes as box.v2"),
    ]:
        page.get_by_role("textbox").fill(text)
        page.keyboard.press("Control+Enter")
        expect(page.locator(".trial .notice")).to_contain_text(verdict)
    assert len(site.staged()) == 7
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidense <= 1.0")
    expect(page.locator("#notices")).to_contain_text("did you mean `confidence`")


def test_runs_agree_with_the_command_and_times_are_in_the_viewers_zone(site, new_page):
    zone = "Pacific/Kiritimati"
    page, gate = new_page(timezone_id=zone), site.gate()
    page.goto(f"{gate.url}/runs")
    expect(page.get_by_text("No run matches")).to_be_visible()
    for command in [["true"], ["false"], ["false"], ["sh", "-c", "kill -9 $$"]]:
        run(BUILT / "dropgate", "run", "--", *command)
    # These are only in the folder, like runs that ended while Kafka was away.
    folder = site.folder / ".dropgate" / "runs"
    listed = site.run("runs", "--ending", "complete")[0]
    result = (folder / listed["run_id"] / "result.json").read_text()
    for number in range(210):
        (folder / f"local-{number}").mkdir()
        (folder / f"local-{number}" / "result.json").write_text(result.replace(listed["run_id"], f"local-{number}"))
    expect(page.locator(".tile")).to_have_text(["complete211", "failed2", "killed1"])
    page.get_by_role("button", name="Show older").click()
    expect(rows(page)).to_have_count(len(site.run("runs")))
    for ending, count in [("failed", 2), ("killed", 3)]:
        page.locator(".tile", has_text=ending).click()
        expect(rows(page)).to_have_count(count)

    since = page.get_by_role("combobox", name="Since")
    today = datetime.fromisoformat(listed["started_at"]).astimezone(ZoneInfo(zone))
    for typed in [rows(page).last.locator("time").inner_text(), today.strftime("%Y-%m-%d")]:
        since.fill(typed)
        since.press("Enter")
        expect(rows(page)).to_have_count(3)
    expect(since).to_have_value(today.strftime("%Y-%m-%d 00:00:00"))
    assert page.url.count("T10%3A00%3A00.000Z") == 1
    page.get_by_role("combobox", name="Agent").fill("true")
    page.keyboard.press("Enter")
    expect(page.locator(".tile[aria-current]")).to_have_text(["failed0", "killed0"])


def test_a_records_text_stays_text_and_a_secret_stays_masked_through_an_edit(site, page):
    fields = [{"name": "secret", "type": "string", "sensitive": True}, {"name": "count", "type": "long"}]
    add_contract(
        site, "note.v1", fields, doc=MARKUP, rules=[{"name": MARKUP, "check": "this.count > 0", "message": MARKUP}]
    )
    gate, past_double = site.gate(), 2**53 + 1
    send(site, 2, agent=MARKUP, label=MARKUP)
    send_unchecked("note", {"secret": "hunter2", "count": -past_double})
    site.run("run", "--agent", MARKUP, "--", "true")
    site.run("runs", "flush")
    trace = "trace?" + urlencode({"stamp": f"agent={MARKUP}"})
    for path in ["", "fleet", trace, "contracts", "contracts?name=note", "runs", "letters"]:
        page.goto(f"{gate.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
    rows(page).last.click()
    expect(page.locator(".record")).to_contain_text(json.dumps(MARKUP))
    rows(page).first.click()
    expect(page.locator(".record")).to_contain_text("<masked")
    assert "hunter2" not in page.content() and page.locator("main img, main b").count() == 0
    page.get_by_role("button", name="Reveal", exact=True).click()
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


def test_every_page_recovers_by_itself_and_says_when_it_is_old(site, new_page):
    address = f"127.0.0.1:{free_port()}"
    gate, held = site.gate("--listen", address), []
    overview, contracts, letters = new_page(), new_page(), new_page()
    overview.goto(f"{gate.url}/?route=nope")
    overview.get_by_role("link", name=site.name, exact=True).click()
    curves = overview.get_by_role("img", name="Accepted a second").locator(".curve")
    expect(curves).to_have_count(1)
    contracts.goto(f"{gate.url}/contracts")
    expect(rows(contracts).first).to_be_visible()
    letters.route("**/api/letters*", lambda route: held.append(route), times=1)
    letters.goto(f"{gate.url}/letters")
    expect(letters.get_by_text("Loading letters…")).to_be_visible()

    gate.send_signal(signal.SIGSTOP)
    expect(contracts.get_by_text("The gate is slow to answer. This is how it was at")).to_be_visible()
    gate.send_signal(signal.SIGCONT)
    gate.terminate()
    gate.wait(PATIENCE)
    held[0].continue_()
    expect(letters.get_by_text("That did not load")).to_be_visible()
    expect(contracts.get_by_text("The gate does not answer. This is how it was at")).to_be_visible()
    expect(overview.locator("#status")).to_have_text("No answer")
    expect(overview.locator(".tile", has_text="Lag").locator("strong")).to_have_text("–")

    site.gate("--listen", address)
    expect(letters.get_by_text("No open dead letters")).to_be_visible()
    expect(contracts.get_by_text("This is how it was at")).to_have_count(0)
    expect(overview.locator("#status")).to_have_text("Flowing")
    expect(curves.nth(1)).to_be_attached()
    expect(overview.locator(".outage").first).to_be_attached()


def test_a_replay_from_the_console_keeps_the_demos_balance(site, page):
    url = f"http://127.0.0.1:{free_port()}"
    with (site.folder / "demo.log").open("w") as log:
        demo = site.start(
            BUILT / "dropgate", "--output", "json", "demo", "--listen", url[7:], stdout=subprocess.PIPE, stderr=log
        )
    eventually("a letter is there", lambda: "stamp_blank" in (get(f"{url}/api/overview") or ""))
    page.goto(f"{url}/letters?reason=stamp_blank")
    rows(page).first.click()
    page.get_by_role("button", name="Edit and replay").click()
    record = page.get_by_role("textbox", name="Record")
    record.fill(re.sub(r'"agent": "\s*"', '"agent": "mended"', record.input_value()))
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(said(page)).to_contain_text("1 letter replayed.")
    demo.send_signal(signal.SIGINT)
    assert demo.wait(PATIENCE) == 0 and json.loads(demo.stdout.readline())["replayed"] == 1


def test_every_page_fits_a_phone_and_passes_axe_in_both_themes(site, page):
    gate = site.gate()
    ask("one", "poison")
    answer_all(site)
    ask("waits")
    send(site, 0.5, 2)
    send(site, 2, checks=())
    run(BUILT / "dropgate", "run", "--", "false")
    letter = site.run("dlq", "ls", "--reason", "rule_failed")[0]["origin"]
    signs = {
        "": ".bars div",
        "fleet": ".edge.bad",
        "letters": "tbody tr",
        f"letters?id={letter}": ".marked",
        "trace?run=run-7": ".trace li",
        "contracts": "tbody a",
        "contracts?name=step_drop": ".rules a",
        "runs": "tbody tr",
    }
    overflowing = """[...document.querySelectorAll("nav a, td, .edge")].filter(
        (part) => part.getBoundingClientRect().right > innerWidth || part.scrollWidth > part.clientWidth + 1
    ).map((part) => part.textContent)"""
    for path, sign in signs.items():
        page.goto(f"{gate.url}/{path}")
        for size in [DESKTOP, PHONE]:
            page.set_viewport_size(size)
            expect(page.locator(sign).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == size["width"], path
            assert page.evaluate(overflowing) == [] and accessibility_faults(page) == [], path

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 60

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(rows(page)).to_have_count(1)
    assert not is_dark()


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
