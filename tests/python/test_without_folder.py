"""An agent that is only the package and its generated code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient
from harness import PATIENCE, Site

from dropgate import Client, DropgateError

AGENT = """
import asyncio, time
from contracts import StepDrop
from dropgate import Door, RefusedError, Run, aio

TEXT = '{"document_id": "d", "payload": {"kind": "classify", "label": "lease", "confidence": 2.0}}'

def parsed() -> StepDrop | None:
    try:
        return StepDrop.parse(TEXT)
    except RefusedError:
        return None

async def read() -> None:
    async with aio.Reader(StepDrop, "bare") as drops:
        async for drop in drops:
            print(drop.body.payload.confidence)
            break

with Door(StepDrop, Run("bare")) as door:
    print(parsed())
    while not (body := parsed()):
        time.sleep(0.05)
    print(type(door.publish(body).wait()).__name__)
asyncio.run(read())
"""


def test_generated_code_and_the_brokers_suffice_and_a_loosened_rule_needs_no_restart(
    site: Site, tmp_path_factory: pytest.TempPathFactory
) -> None:
    shipped: Path = tmp_path_factory.mktemp("shipped")
    config = site.folder / "dropgate.toml"
    config.write_text(f"project = 'p{site.name}'\n{config.read_text()}")
    site.run("schemas", "gen", "python", "--out", shipped)
    site.gate()
    environment = {**os.environ, "DROPGATE_BROKERS": site.brokers}
    # The cluster has other routes with these contracts, so only the generated code can tell which is meant.
    agent = site.start("env", "-C", shipped, sys.executable, "-uc", AGENT, env=environment, stdout=subprocess.PIPE)
    assert agent.stdout.readline() == "None\n"
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0")
    assert agent.wait(PATIENCE) == 0
    assert agent.stdout.read().split() == ["Accepted", "2.0"]
    cluster = AdminClient({"bootstrap.servers": site.brokers})
    groups = cluster.list_consumer_groups(request_timeout=PATIENCE).result().valid
    assert f"p{site.name}.bare.step_drop" in [group.group_id for group in groups]


def test_a_program_with_neither_a_folder_nor_brokers_is_told_of_both(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DropgateError, match=r"cannot read the contracts folder.*DROPGATE_BROKERS"):
        Client()
