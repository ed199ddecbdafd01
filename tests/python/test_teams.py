"""Two projects on one cluster, and a version that reaches one gate of two, as Python agents and HTTP callers meet them."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request

from harness import DIRECT, PATIENCE, dropgate, eventually, get, run

SUMMARIZER = """
import sys
from contracts import Summary
from dropgate import Door, Run

with Door(Summary, Run("python")) as door:
    body = Summary.parse(sys.argv[1])
    print(*(type(door.publish(body).wait()).__name__ for _ in range(5)))
"""

REQUESTER = """
from datetime import date
from newer import ResearchRequest
from dropgate import Door, Run

with Door(ResearchRequest, Run("newer")) as door:
    body = ResearchRequest(question="new", allowed_sources=[], as_of=date(2026, 1, 1), added=7)
    receipts = [door.publish(body) for _ in range(20)]
    print("published")
    print(*(type(receipt.wait(90)).__name__ for receipt in receipts))
"""


def post(gate, contract, body):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{gate.url}/v1/drops/{contract}", json.dumps(body).encode(), headers)
    with DIRECT.open(request, timeout=PATIENCE) as answer:
        return json.load(answer)["outcome"]


def test_two_new_projects_on_one_cluster_accept_all_of_their_own_drops(site):
    projects = []
    for name in ["shop", "lab"]:
        site.run("init", f"{name}-{site.name}")
        folder = site.folder / f"{name}-{site.name}"
        for file, old, new in [
            ("dropgate.toml", "localhost:9092", site.brokers),
            # Each has its own shape of `summary.v1`, which the other's gate would refuse.
            ("contracts/summary.v1.avsc", '"sources"', f'"{name}_sources"'),
            ("contracts/summary.v1.avsc", "this.sources", f"this.{name}_sources"),
        ]:
            (folder / file).write_text((folder / file).read_text().replace(old, new))
        dropgate("schemas", "lock", cwd=folder)
        dropgate("schemas", "gen", "python", "--out", folder / "agent", cwd=folder)
        gate = site.gate("--config", folder / "dropgate.toml", "--listen", "127.0.0.1:0")
        projects.append((folder, gate, {"text": name, "confidence": 0.5, f"{name}_sources": ["lease.pdf"]}))

    environment = {**os.environ, "DROPGATE_BROKERS": site.brokers}
    for folder, gate, body in projects:
        ran = run(sys.executable, "-c", SUMMARIZER, json.dumps(body), cwd=folder / "agent", env=environment)
        assert ran.stdout.split() == ["Accepted"] * 5, ran.stderr
        assert [post(gate, "summary", body) for _ in range(5)] == ["accepted"] * 5
    for folder, _, body in projects:
        assert [drop["record"]["text"] for drop in dropgate("tail", cwd=folder)] == [body["text"]] * 10
        assert dropgate("dlq", "ls", cwd=folder) == []


def test_no_valid_drop_is_refused_while_one_gate_of_two_has_a_new_version(site):
    config = site.folder / "dropgate.toml"
    config.write_text(config.read_text().replace("partitions = 1", "partitions = 4"))
    newer = shutil.copytree(site.folder / "contracts", site.folder / "v2" / "contracts")
    shutil.copy(config, newer.parent)
    second = json.loads((newer / "research_request.v1.avsc").read_text())
    second["fields"].append({"name": "added", "type": "int", "default": 0})
    (newer / "research_request.v2.avsc").write_text(json.dumps(second))
    dropgate("schemas", "lock", cwd=newer.parent)
    dropgate("schemas", "gen", "python", "--out", newer.parent / "generated", cwd=newer.parent)
    shutil.copy(newer.parent / "generated" / "contracts.py", newer.parent / "newer.py")
    behind = site.gate()

    def start_agent():
        agent = site.start("env", "-C", newer.parent, sys.executable, "-uc", REQUESTER, stdout=subprocess.PIPE)
        assert agent.stdout.readline() == "published\n"
        return agent

    early = start_agent()
    ahead = site.gate("--contracts", newer, name="b")
    assert early.stdout.read().split() == ["Accepted"] * 20

    def has_judged_the_new_version():
        assert start_agent().stdout.read().split() == ["Accepted"] * 20
        return 'version="2"' in get(f"{behind.url}/metrics")

    eventually("the gate that is behind has judged the new version", has_judged_the_new_version)
    unchanged = {"question": "old", "allowed_sources": [], "as_of": "2026-01-01"}
    for gate in [behind, ahead]:
        assert [post(gate, "research_request", unchanged) for _ in range(10)] == ["accepted"] * 10
    assert site.run("dlq", "ls") == []
