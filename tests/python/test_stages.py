"""Stages in Python, `reject`, `confirm` and lineage."""

import asyncio
import json
import signal
import sys
import threading
import time
from collections import Counter

import pytest
from flavours import both, classified, request, unjudged
from harness import PATIENCE, REFERENCE, dropgate, eventually, json_lines, run
from reference.contracts import ResearchRequest, StepDrop

from dropgate import Door, DropgateError, NotConfirmedError, Reader, RefusedError, RetryLater, Run, Stage, StageCounts
from dropgate.testing import Pipeline


def ask(*questions, key=None):
    with Door(ResearchRequest, Run("asker", run_id="run-7")) as door:
        receipts = [door.publish(request(question), key=key) for question in questions]
        return [receipt.confirm(PATIENCE).origin for receipt in receipts]


def outputs(site, count):
    def found():
        lines = site.run("tail", "--contract", "step_drop", "--retries")
        return len(lines) >= count and [line["record"]["payload"]["label"] for line in lines]

    return eventually("the outputs are in the sink", found)


def stage_of(site, handler, **options):
    return Stage(ResearchRequest, site.name, handler, **{"backoff": 0.01, **options})


@pytest.mark.parametrize("is_async", [True, False], ids=["async", "plain"])
def test_handlers_run_together_and_a_failed_attempt_publishes_nothing(site, is_async):
    site.gate()
    origins = ask(*map(str, range(20)))
    all_running = (asyncio if is_async else threading).Barrier(20)

    def finish(drop, out):
        out.publish(classified(f"{drop.body.question}/{out.attempt}"))
        if out.attempt == 1:
            out.publish(unjudged(2) if is_async else classified(confidence=2))
        assert [violation.code for violation in out.violations] == ["rule_failed"]

    async def awaiting(drop, out):
        await all_running.wait()
        finish(drop, out)

    def plain(drop, out):
        all_running.wait(PATIENCE)
        finish(drop, out)

    assert stage_of(site, awaiting if is_async else plain).run(until_drained=True) == StageCounts(20, 20, 0)
    assert sorted(outputs(site, 20)) == sorted(f"{number}/2" for number in range(20))
    with Reader(StepDrop, site.name) as reader:
        drop = reader.next(PATIENCE)
    parent = origins[int(drop.body.payload.label.split("/")[0])]
    assert (drop.stamp.agent, drop.stamp.run_id, drop.place.ancestry.parent) == (site.name, "run-7", parent)


@pytest.mark.parametrize("is_async", [True, False], ids=["async", "plain"])
def test_drops_that_throw_or_hang_become_letters_and_their_key_goes_on(site, is_async):
    site.gate()
    ask("throws", "hangs", "exits", "returns", "later", "last", key="one")
    calls, over = Counter(), threading.Event()

    def plain(drop, out):
        calls[question := drop.body.question] += 1
        out.publish(classified(question))
        if question == "throws":
            raise ValueError("a secret of the document")
        if question == "hangs" and not is_async:
            over.wait(PATIENCE)
        if question == "exits":
            raise SystemExit
        if question == "later" and calls[question] < 4:
            raise RetryLater(0.01)
        return classified() if question == "returns" else None

    async def awaiting(drop, out):
        result = plain(drop, out)
        if drop.body.question == "hangs":
            await asyncio.sleep(PATIENCE)
        return result

    counts = stage_of(site, awaiting if is_async else plain, attempts=2, timeout=1).run(until_drained=True)
    over.set()
    assert (counts, outputs(site, 2)) == (StageCounts(2, 8, 4), ["later", "last"])
    letters = site.run("dlq", "ls", "--stage", site.name)
    assert [letter["reason"] for letter in letters] == ["handler_failed", "handler_timed_out", *["handler_failed"] * 2]
    assert "secret" not in json.dumps(site.run("dlq", "export", "--stage", site.name))
    assert "a secret of the document" in json.dumps(site.run("dlq", "export", "--stage", site.name, "--reveal"))


def test_an_error_that_may_quote_a_sensitive_field_stays_out_of_the_log(tmp_path):
    fields = [{"name": "name", "type": "string", "sensitive": True}]
    (tmp_path / "contracts").mkdir()
    (tmp_path / "contracts/patient.v1.avsc").write_text(
        json.dumps({"type": "record", "name": "Patient", "stamped": False, "fields": fields})
    )
    dropgate("schemas", "gen", "python", "--contracts", tmp_path / "contracts", "--out", tmp_path / "generated")
    program = """
from dropgate import Door, Run, Stage
from dropgate.testing import Pipeline
from generated.contracts import Patient
def handler(drop, out):
    raise KeyError(drop.body.name)
with Pipeline(contracts="contracts") as pipeline:
    with Door(Patient, Run("a")) as door:
        door.publish(Patient(name="a secret"))
    pipeline.run(Stage(Patient, "s", handler, attempts=1, backoff=0))
"""
    log = run(sys.executable, "-c", program, cwd=tmp_path, check=True).stderr
    assert "in handler" in log and "KeyError: <masked>" in log and "secret" not in log


def test_an_outage_makes_no_letter_even_of_a_single_drop(site):
    site.gate()
    ask("only")
    calls = []

    class ApiError(Exception):
        status_code = 529

    async def handler(drop, out):
        calls.append(drop)
        if len(calls) < 7:
            raise RuntimeError("the model is away") from (ApiError() if len(calls) % 2 else ConnectionError())
        out.publish(classified())

    counts = stage_of(site, handler).run(until_drained=True)
    assert (counts.done, counts.set_aside, len(calls)) == (1, 0, 7)


STAGE = """
import asyncio, os, pathlib
async def handler(drop, out):
    print(question := drop.body.question)
    while question == "slow" and not pathlib.Path("go").exists():
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.05)
    if question == "fatal":
        os._exit(3)
    out.publish(StepDrop(document_id="d", payload=Classify(kind="classify", label=question, confidence=1)))
stage = Stage(ResearchRequest, "NAME", handler)
"""


@pytest.mark.parametrize(("start", "code"), [("stage.run()", 0), ("asyncio.run(stage.serve())", -signal.SIGTERM)])
def test_sigterm_lets_a_handler_finish(site, start, code):
    site.gate()
    ask("slow")
    process = site.python(STAGE.replace("NAME", site.name) + start)
    assert process.stdout.readline() == "slow\n"
    process.terminate()
    time.sleep(0.5)
    (site.folder / "go").touch()
    assert (process.wait(PATIENCE), outputs(site, 1)) == (code, ["slow"])
    assert [line["state"] for line in site.run("stages")] == ["stopped"]


def test_only_the_drop_that_ends_the_process_becomes_a_letter(site):
    site.gate()
    others = [str(number) for number in range(100)]
    ask(*others[:50], "fatal", *others[50:])
    program = STAGE.replace("NAME", site.name) + "stage.run(until_drained=True)"
    crashes = next(count for count in range(10) if site.python(program).wait(PATIENCE) != 3)
    assert crashes > 1 and sorted(outputs(site, 100)) == sorted(others)
    [letter] = site.run("dlq", "export", "--stage", site.name)
    assert (letter["reason"], letter["record"]["question"]) == ("handler_crashed", "fatal")


def test_a_handler_runs_in_its_producers_trace(site):
    site.gate()
    process = site.python(f"""
import datetime, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
with trace.get_tracer("agent").start_as_current_span("ask") as asking, Door(ResearchRequest, Run("a")) as door:
    door.publish(ResearchRequest(question="q", allowed_sources=[], as_of=datetime.date.today())).confirm()
def handler(drop, out):
    span = trace.get_current_span()
    print(json.dumps([span.parent.span_id == asking.context.span_id, f"{{asking.context.trace_id:032x}}-{{span.context.span_id:016x}}"]))
    out.publish(StepDrop(document_id="d", payload=Classify(kind="classify", label="l", confidence=1)))
Stage(ResearchRequest, "{site.name}", handler).run(until_drained=True)
""")
    stdout, stderr = process.communicate(timeout=PATIENCE)
    [[is_child, context]] = json_lines(stdout)
    with Reader(StepDrop, site.name) as reader:
        assert is_child and reader.next(PATIENCE).place.traceparent.startswith(f"00-{context}-"), stderr


@both
def test_a_reader_rejects_a_drop_and_gets_it_again_by_a_replay(site, api):
    site.gate()
    origins = ask("odd", "plain")
    with api.Reader(ResearchRequest, site.name) as reader, api.Door(StepDrop, Run("indexer")) as door:
        reader.next(PATIENCE)
        reader.reject("it has no index")
        drop = reader.next(PATIENCE)
        door.publish(classified(), caused_by=drop).confirm(PATIENCE)
        reader.finish()
        assert [letter["reason"] for letter in site.run("dlq", "ls", "--stage", site.name)] == ["rejected"]
        site.run("dlq", "replay", "--stage", site.name, "--all")
        assert [line["lag"] > 0 for line in site.run("stages")] == [True]
        assert reader.next(PATIENCE).body.question == "odd"
    nodes = site.run("trace", "--drop", str(drop.stamp.drop_id))
    assert [(node["parent"], node["run_id"]) for node in nodes] == [(None, "run-7"), (origins[1], "run-7")]


@both
def test_confirm_raises_the_gates_refusal_as_the_doors_is_raised(site, api):
    gate = site.gate()
    with api.Door(StepDrop, Run("a", run_id="r")) as door:
        door.publish(classified("first"), idempotency_key="k").confirm(PATIENCE)
        with pytest.raises(RefusedError, match="key_reused") as refusal:
            door.publish(classified("second"), idempotency_key="k").confirm(PATIENCE)
        assert refusal.value.outcome.by == "gate"
        gate.send_signal(signal.SIGSTOP)
        with pytest.raises(NotConfirmedError):
            door.publish(classified()).confirm(0.5)


def test_the_fixtures_pipeline_runs_stages_that_feed_each_other():
    def answer(drop, out):
        out.publish(classified(drop.body.question, confidence=2 if drop.body.question == "throws" else 1))

    async def follow_up(drop, out):
        if len(label := drop.body.payload.label) == 2:
            out.publish(request(f"{label}?"))

    with Pipeline(contracts=REFERENCE) as pipeline:
        ask("ab", "throws")
        pipeline.run(Stage(StepDrop, "follower", follow_up), Stage(ResearchRequest, "answerer", answer, attempts=1))
        assert [drop.body.payload.label for drop in pipeline.sink(StepDrop)] == ["ab", "ab?"]
        assert [letter["reason"] for letter in pipeline.dead_letters()] == ["handler_failed"]


@pytest.mark.parametrize("option", [{"concurrency": 0}, {"attempts": 0}, {"timeout": 0}, {"backoff": -1}])
def test_a_senseless_setting_is_named(option):
    with (
        Pipeline(contracts=REFERENCE) as pipeline,
        pytest.raises((ValueError, DropgateError), match=next(iter(option))),
    ):
        pipeline.run(Stage(ResearchRequest, "s", print, **option))
