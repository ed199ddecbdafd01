"""Which rules generated classes run, and how their refusals are counted, on real Kafka."""

import subprocess
import sys
from typing import Any

import pytest
from flavours import classified, request, unjudged
from harness import PATIENCE, Site, eventually
from reference.contracts import ResearchRequest, StepDrop
from test_validation import OVERCONFIDENT

from dropgate import Client, Door, Reader, RefusedError, Run

RULE = "this.confidence <= 1.0"

STAGE = f"""
import sys
from contracts import Classify, ResearchRequest, StepDrop
from dropgate import Stage
from pydantic import TypeAdapter

def handle(drop, out):
    print(*out.violations)
    payload = TypeAdapter(Classify).validate_python({OVERCONFIDENT["payload"]})
    out.publish(StepDrop(document_id="d", payload=payload))

Stage(ResearchRequest, sys.argv[1], handle, attempts=1000, backoff=0.05).run(until_drained=True)
"""


def reports(site: Site) -> list[dict[str, Any]]:
    return [line["record"] for line in site.run("tail", "--route", "dropgate")]


def test_an_open_door_counts_the_refusals_of_parse_and_the_broken_rules_of_validation(site: Site) -> None:
    site.gate()
    with Door(StepDrop, Run("older")), Door(StepDrop, Run("newer")), Door(ResearchRequest, Run("other")):
        for refused in (lambda: StepDrop(), lambda: StepDrop.parse("No."), lambda: StepDrop(**OVERCONFIDENT)):
            with pytest.raises(RefusedError):
                refused()
    with pytest.raises(RefusedError):
        StepDrop.parse("No door is open.")
    with Door(StepDrop, Run("last")) as door, pytest.raises(RefusedError):
        door.publish(unjudged(2.0))
    eventually("the last is reported", lambda: any(report["stamp"]["agent"] == "last" for report in reports(site)))
    assert [(report["stamp"]["agent"], report["violations"][0]["code"]) for report in reports(site)] == [
        ("newer", "malformed"),
        ("newer", "rule_failed"),
        ("last", "rule_failed"),
    ]


def test_classes_run_the_folders_rules_and_a_record_from_the_sink_is_not_judged_again(site: Site) -> None:
    site.edit("step_drop.v1.avsc", RULE, "this.confidence <= 100.0")
    site.gate()
    with Door(StepDrop, Run("a")) as door:
        door.publish(classified(confidence=90)).confirm(PATIENCE)
    site.edit("step_drop.v1.avsc", "this.confidence <= 100.0", RULE)
    with Reader(StepDrop, site.name, client=Client()) as reader:
        body = reader.next(PATIENCE).body
    with pytest.raises(RefusedError):
        classified(confidence=90)
    assert StepDrop.model_validate(body).payload.confidence == 90
    body.payload.confidence = 0.9
    assert body == classified(confidence=0.9)


def test_a_stage_without_a_folder_counts_its_refusals_and_learns_of_a_loosened_rule(
    site: Site, tmp_path_factory: pytest.TempPathFactory
) -> None:
    shipped = tmp_path_factory.mktemp("shipped")
    config = site.folder / "dropgate.toml"
    site.run("schemas", "gen", "python", "--out", shipped)
    site.gate()
    with Door(ResearchRequest, Run("asker")) as door:
        door.publish(request("q")).confirm(PATIENCE)
    site.edit("step_drop.v1.avsc", RULE, "this.confidence <= 100.0")
    # This keeps the site's own route for refusals, and has no contracts folder beside it.
    (shipped / "dropgate.toml").write_text(config.read_text())
    command = ["env", "-C", shipped, sys.executable, "-uc", STAGE, site.name]
    stage = site.start(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert stage.wait(PATIENCE) == 0
    assert stage.stdout.read().splitlines()[:2] == [
        "",
        "rule_failed (confidence_is_a_probability) at /confidence: confidence lies between 0 and 1",
    ]
    eventually("the output lands", lambda: site.run("tail", "--contract", "step_drop"))
    report = eventually("the refusal is reported", lambda: reports(site))[0]
    assert (report["stamp"]["agent"], report["contract"]) == (site.name, "step_drop")
