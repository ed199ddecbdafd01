"""Two branches whose locks give one id to different contracts."""

import json
import urllib.request

import pytest
from harness import BUILT, DIRECT, PATIENCE, run
from reference.contracts import ResearchRequest, StepDrop

from dropgate import Door, Drop, DropgateError, Reader, Run


def test_the_branch_that_has_lost_an_id_writes_nothing_and_misreads_nothing(site):
    gate = site.gate()
    body = {"document_id": "doc-1", "payload": {"kind": "classify", "label": "lease", "confidence": 0.5}}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{gate.url}/v1/drops/step_drop", json.dumps(body).encode(), headers)
    taken, other = site.schema_id("step_drop"), site.schema_id("research_request")
    for old, new in [(taken, 0), (other, taken), (0, other)]:
        site.edit("registry.lock", f'"id": {old},', f'"id": {new},')

    with pytest.raises(DropgateError, match=r"research_request\.v1 here.* step_drop\.v1"):
        Door(ResearchRequest, Run("branch"))
    ran = run(BUILT / "dropgate", "gate", "--id", "b", cwd=site.folder)
    assert ran.returncode == 2 and "research_request.v1" in ran.stderr and "step_drop.v1" in ran.stderr

    with DIRECT.open(request, timeout=PATIENCE) as answer:
        assert json.load(answer)["outcome"] == "accepted"
    with Reader(StepDrop, "branch") as reader:
        drop = next(iter(reader))
    assert isinstance(drop, Drop) and drop.body.payload.label == "lease"
    assert len(site.staged()) == 1
