"""A Python agent under `dropgate run`, and a Python caller of it."""

import os
import sys

import pytest
from harness import BUILT, GENERATED, run

from dropgate import Reader, RefusedError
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
