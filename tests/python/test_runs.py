"""A Python agent under `dropgate run`, and a Python caller of it."""

import os
import pickle
import sys
from dataclasses import replace

import pytest
from flavours import request
from harness import BUILT, GENERATED, run
from reference.contracts import ResearchRequest

from dropgate import Door, Reader, RefusedError, Run
from dropgate.built_in import DoorReturn, read_return

AGENT = """
import datetime
from dropgate import *
from reference.contracts import *
with Door(ResearchRequest, Run.from_env()) as door:
    door.publish(ResearchRequest(question="q", allowed_sources=[], as_of=datetime.date.today())).wait()
print(Run("helper").run_id, end="")
exit(5)
"""


def test_an_agents_drops_join_its_run_and_its_caller_reads_the_ending(site):
    site.gate()
    options = ["--agent", "planner", "--attempt", "2", "--door", "research"]
    environment = {**os.environ, "PYTHONPATH": str(GENERATED)}
    ran = run(BUILT / "dropgate", "run", *options, "--", sys.executable, "-c", AGENT, env=environment)
    ended = read_return(ran.stdout, door="research")
    assert (ended.body.ending, ended.body.exit_code, ran.stdout.split()[0]) == ("failed", 5, ended.stamp.run_id)
    stamp = site.run("tail")[0]["record"]["stamp"]
    assert (stamp["agent"], stamp["run_id"], stamp["attempt"]) == ("planner", ended.stamp.run_id, 2)
    site.run("runs", "flush")
    with Reader(DoorReturn, "caller") as reader:
        assert next(iter(reader)).body == ended.body
    with pytest.raises(RefusedError, match="door `review`"):
        read_return(ran.stdout.encode(), door="review")


def test_each_run_that_a_wrapped_agent_opens_has_its_own_idempotency_keys(site, monkeypatch):
    def drop_id(run):
        with Door(ResearchRequest, run) as door:
            return door.publish(request("q"), idempotency_key="k").drop_id

    site.gate()
    monkeypatch.setenv("DROPGATE_RUN_ID", "r-7")
    monkeypatch.setenv("DROPGATE_AGENT", "a")
    first, second = Run("a"), Run("a")
    assert (first.run_id, second.run_id) == ("r-7", "r-7")
    assert len({drop_id(first), drop_id(second), drop_id(Run.from_env())}) == 3
    retries = [first, replace(first, attempt=2), Run("a", first.run_id), pickle.loads(pickle.dumps(first))]
    assert len({drop_id(run) for run in retries}) == 1
    assert drop_id(Run.from_env()) == drop_id(Run("a", "r-7"))
