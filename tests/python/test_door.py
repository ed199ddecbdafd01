"""The door's outcomes, on real Kafka."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from flavours import both, classified, unjudged
from harness import GOLDEN, PATIENCE, Site, eventually
from reference.contracts import Stamp, StepDrop
from trial.contracts import Credit, Tree, Unions

from dropgate import (
    Accepted,
    Cancelled,
    Client,
    Door,
    DropgateError,
    Pending,
    Refused,
    RefusedError,
    Run,
    Unavailable,
    Unknown,
    aio,
)


@both
def test_a_drop_is_accepted_or_refused_by_the_door_or_by_the_gate(site, api):
    lenient = Client()
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 0.8")
    site.configure("[limits]\nmax_bytes = 500000")
    site.gate()
    with api.Door(StepDrop, Run("a", "run-7", attempt=2, stamp={"baggage": {"k": "v"}}), client=lenient) as door:
        accepted = door.publish(classified()).wait(PATIENCE)
        by_gate = door.publish(classified(confidence=0.9)).wait(PATIENCE)
        with pytest.raises(RefusedError) as by_door:
            door.publish(unjudged(2.0))
        with pytest.raises(RefusedError, match="max.message.bytes, 1048588"):
            door.publish(classified(os.urandom(1_100_000).hex()))
    assert (type(accepted), type(by_gate), by_gate.by, by_door.value.outcome.by) == (Accepted, Refused, "gate", "door")
    assert by_gate.violations == by_door.value.violations and by_gate.violations[0].path == "/payload"
    stamp = eventually("it shows", lambda: site.run("tail"))[0]["record"]["stamp"]
    assert (
        stamp.items() >= {"drop_id": accepted.drop_id, "run_id": "run-7", "attempt": 2, "baggage": {"k": "v"}}.items()
    )
    eventually("both refusals are reported", lambda: len(site.run("tail", "--route", "dropgate")) == 2)
    with pytest.raises(DropgateError, match="closed"):
        door.publish(classified())


@both
def test_a_pending_drop_can_be_waited_on_again_or_cancelled(site, api):
    site.topics_without_gate()
    with api.Door(StepDrop, Run("a")) as door:
        plain, keyed = door.publish(classified()), door.publish(classified(), idempotency_key="k")
        assert door.publish(classified(), idempotency_key="k").drop_id == keyed.drop_id != plain.drop_id
    assert [(type(found), found.retry_safe) for found in (plain.wait(0.1), keyed.wait(0))] == [
        (Pending, False),
        (Pending, True),
    ]
    # This thread can cancel only because the waiting one lets go of the GIL.
    threading.Timer(0.2, keyed.cancel).start()
    assert keyed.wait(None) == Cancelled(keyed.drop_id, retry_safe=True)
    site.gate()
    assert isinstance(plain.wait(PATIENCE), Accepted)


@both
def test_a_silent_broker_gives_unknown_and_an_absent_one_unavailable(own_broker, tmp_path, api):
    with Site(tmp_path, own_broker.address, "'message.timeout.ms' = 2000") as site:
        site.topics_without_gate()
        door = api.Door(StepDrop, Run("a"), client=Client(tmp_path / "dropgate.toml")).__enter__()
        own_broker.command("freeze")
        unknown = door.publish(classified()).wait(0.5)
        assert isinstance(unknown, Unknown) and not unknown.retry_safe
        own_broker.command("kill")
        outcomes = iter(lambda: door.publish(classified()).wait(3), None)
        assert eventually(
            "it is unavailable", lambda: isinstance(found := next(outcomes), Unavailable) and found.retry_safe
        )
        door.publish(classified())
        with pytest.raises(DropgateError, match="1 of the published drops may not have reached staging"):
            door.__exit__(None, None, None)


def test_the_python_door_writes_the_golden_bytes(site):
    site.topics_without_gate()
    with Door(StepDrop, Run("unused")) as door:
        for golden in GOLDEN:
            body = dict(golden["drop"])
            stamp = Stamp.model_validate_json(json.dumps(body.pop("stamp")))
            door.publish(StepDrop.model_validate_json(json.dumps(body)), stamp=stamp)
    assert site.staged_golden()


def test_only_the_contracts_own_class_gets_through(site):
    site.topics_without_gate()

    class Wider(StepDrop):
        note: str = "would be lost"

    changed = classified()
    changed.payload.scores["lease"] = "high"
    with Door(StepDrop, Run("a")) as door:
        with pytest.raises(TypeError, match=r"step_drop.v1 needs a StepDrop, not a dict; .* StepDrop.parse\(…\)"):
            door.publish(classified().model_dump())
        with pytest.raises(TypeError, match="needs a Stamp, not a dict"):
            door.publish(classified(), stamp={})
        with pytest.raises(RefusedError, match="invalid_value at /payload/scores/lease: needs a number"):
            door.publish(changed)
        with pytest.raises(RefusedError, match="unknown_field at /note"):
            door.publish(Wider(**dict(classified())))
    assert site.staged() == []
    with pytest.raises(TypeError, match="needs a contract's class"):
        Door(dict, Run("a"))
    with pytest.raises(DropgateError, match="has no unions.v1; run `dropgate schemas gen` again"):
        Door(Unions, Run("a"))


def test_a_record_that_holds_itself_is_refused():
    tree = Tree(Leaf=1)
    tree.branches.update(left=tree, right=tree)
    with pytest.raises(RefusedError, match="holds itself"):
        Unions(twins=Credit(amount=1), tree=tree).to_json()


def test_threads_and_tasks_share_a_door_whose_queue_is_full(site):
    site.gate()
    site.configure("'queue.buffering.max.messages' = 20")

    async def in_tasks():
        async with aio.Door(StepDrop, Run("a")) as door:

            async def publish():
                return await (await door.publish(classified())).wait(PATIENCE)

            return await asyncio.gather(*(publish() for _ in range(500)))

    with Door(StepDrop, Run("a")) as door, ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(door.publish, [classified()] * 500))
    outcomes = [receipt.wait(PATIENCE) for receipt in receipts] + asyncio.run(in_tasks())
    assert {type(outcome) for outcome in outcomes} == {Accepted}
    assert len({outcome.origin for outcome in outcomes}) == len(site.staged()) == 1000
