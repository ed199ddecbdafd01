"""The reader and `ask`, on real Kafka."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from uuid import UUID

import pytest
from confluent_kafka import Producer
from flavours import both, classified, request
from harness import BUILT, PATIENCE, ROOT, eventually, run
from reference.contracts import ResearchRequest, ResearchReturn, StepDrop

from dropgate import (
    Accepted,
    Answered,
    Cancelled,
    Client,
    Door,
    DropgateError,
    Reader,
    Refused,
    Run,
    TimedOut,
    Undecodable,
    aio,
)


def read_blocking(name, handle):
    with Reader(ResearchRequest, name) as reader:
        for item in reader:
            handle(item)


def read_in_asyncio(name, handle):
    async def read():
        async with aio.Reader(ResearchRequest, name) as reader:
            async for item in reader:
                handle(item)

    asyncio.run(read())


@pytest.mark.parametrize("read", [read_blocking, read_in_asyncio])
def test_an_item_whose_handler_failed_comes_again_and_a_retry_never_does(site, read):
    site.gate()
    door, seen = Door(ResearchRequest, Run("a")), []

    def read_until_failing_at(last, questions):
        def handle(item):
            seen.append("?" if isinstance(item, Undecodable) else item.body.question)
            if seen[-1] == last:
                raise KeyError(last)

        for question in questions:
            assert isinstance(door.publish(request(question), idempotency_key=question).wait(PATIENCE), Accepted)
        with pytest.raises(KeyError):
            read(site.name, handle)

    Door(StepDrop, Run("a")).publish(classified())
    read_until_failing_at("2", "112")
    around_the_gate = Producer({"bootstrap.servers": site.brokers})
    around_the_gate.produce(f"{site.name}.sink", b"not Avro")
    assert around_the_gate.flush(PATIENCE) == 0
    read_until_failing_at("3", "123")
    assert seen == ["1", "2", "2", "?", "3"]


def test_a_reader_whose_lock_is_behind_waits_and_logs_why_unless_it_sees_the_contracts_topic(site, caplog):
    contracts, older = site.folder / "contracts", shutil.copytree("contracts", site.folder / "older")
    second = json.loads((contracts / "research_request.v1.avsc").read_text())
    second["fields"].append({"name": "added", "type": "int", "default": 0})
    (contracts / "research_request.v2.avsc").write_text(json.dumps(second))
    (site.folder / "drop.json").write_text(request("new").to_json())
    site.run("schemas", "lock")
    site.gate()
    site.run("send", "--contract", "research_request.v2", "drop.json")

    # This config does not see the route's contracts topic, as with gates from before it.
    blind = site.folder / "blind.toml"
    blind.write_text(f"{(site.folder / 'dropgate.toml').read_text()}contracts_topic = '{site.name}.absent'\n")
    with Reader(ResearchRequest, site.name, client=Client(blind, contracts=older)) as reader:

        def has_said_why():
            assert list(reader.items(0.1)) == []
            return "registry.lock has no id " in caplog.text

        eventually("the reader says why", has_said_why)
    with Reader(ResearchRequest, site.name, client=Client(contracts=older)) as seeing:
        assert seeing.next(PATIENCE).body.question == "new"


def test_a_reader_refuses_a_second_task_which_would_finish_the_first_ones_item(site):
    site.gate()
    Door(ResearchRequest, Run("a")).publish(request("only"))

    async def share():
        async with aio.Reader(ResearchRequest, site.name) as reader:
            await reader.next()
            await asyncio.create_task(reader.next())

    with pytest.raises(DropgateError, match="another thread or task"):
        asyncio.run(share())


def test_a_restart_of_dev_is_logged_by_an_old_reader_and_found_by_a_new_door(site, caplog):
    def start_dev():
        dev = site.start(BUILT / "dropgate", "dev", stdout=subprocess.PIPE)
        dev.stdout.readline()
        return dev

    first = start_dev()
    old_door, reader = Door(StepDrop, Run("a")), Reader(StepDrop, "r")
    first.kill()
    first.wait()
    start_dev()
    eventually("the reader says why", lambda: reader.next(0.1) or "restart this program" in caplog.text)
    assert isinstance(Door(StepDrop, Run("a")).publish(classified()).wait(), Accepted)
    old_door.close()
    reader.close()


@both
def test_a_question_ends_as_answered_refused_timed_out_or_cancelled(site, api):
    lenient = Client()
    site.edit("research_request.v1.avsc", "this.question != ''", "size(this.question) > 1")
    site.gate()
    with api.Asker(ResearchRequest, Run("planner"), client=lenient) as asker:
        empty = asker.ask(request("?").model_copy(update={"question": ""}))
        short, patient, unwanted = (asker.ask(request(text)) for text in ["?", "patient", "unwanted"])
    assert [(type(ending), ending.by) for ending in (empty.wait(), short.wait(PATIENCE))] == [
        (Refused, "door"),
        (Refused, "gate"),
    ]
    eventually(
        "it times out", lambda: type(ending := patient.wait(0.05)) is TimedOut and type(ending.request) is Accepted
    )
    unwanted.cancel()
    with Door(ResearchReturn, Run("researcher")) as door:
        for question in (unwanted, patient):
            door.publish(
                ResearchReturn(request_id=UUID(question.drop_id), status="blocked", findings=[], unanswered=["?"])
            )
    answered = patient.wait(PATIENCE)
    assert isinstance(answered, Answered) and str(answered.reply.body.request_id) == patient.drop_id
    assert isinstance(unwanted.wait(), Cancelled)


@pytest.mark.parametrize(("planner", "researcher"), [("rust", "python"), ("python", "rust")])
def test_the_research_example_answers_across_languages(site, planner, researcher):
    def command(language, side):
        return (
            [BUILT / side]
            if language == "rust"
            else [sys.executable, shutil.copy(ROOT / "examples" / "research" / f"{side}.py", os.curdir)]
        )

    site.gate()
    site.run("schemas", "gen", "python")
    site.start(*command(researcher, "researcher"))
    answers = [run(*command(planner, "planner"), question) for question in ["How long is the lease?", "Who pays?", ""]]
    assert [answer.stdout for answer in answers[:2]] == [
        "found: The lease runs for five years.\n",
        "still open: Who pays?\n",
    ]
    assert answers[2].returncode == 1 and "a request needs a question" in answers[2].stderr
