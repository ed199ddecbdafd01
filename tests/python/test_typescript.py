"""The generated TypeScript: what tsc says of it, and its client against a real gate."""

import json
import re
import shutil
import subprocess

from flavours import request
from harness import BUILT, CACHE, GOLDEN, REFERENCE, ROOT, SAMPLES, TRIAL, dropgate, eventually, json_lines, run
from reference.contracts import ResearchRequest, StepDrop
from test_models import CLASSES, written_bodies

from dropgate import Door, Run
from dropgate.testing import Pipeline

PROGRAMS = ROOT / "tests" / "typescript"


def compile_with(contracts, folder, name, text):
    dropgate("schemas", "gen", "typescript", "--contracts", contracts, "--out", folder)
    shutil.copy(PROGRAMS / "tsconfig.json", folder)
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / name).write_text(text)
    return run(CACHE / "node" / "node_modules" / ".bin" / "tsc", "--pretty", "false", cwd=folder).stdout


def run_with(contracts, folder, text, url):
    assert compile_with(contracts, folder, "program.ts", text.replace("URL", url)) == ""
    ran = run("node", folder / "program.js")
    assert ran.returncode == 0, ran.stderr
    return json_lines(ran.stdout)


def test_misuse_gets_the_diagnostic_that_explains_it(tmp_path):
    text = (PROGRAMS / "misuse.ts").read_text()
    said = compile_with(REFERENCE, tmp_path, "misuse.ts", text)
    errors = {
        int(line): error
        for line, error in re.findall(r"^misuse.ts\((\d+),\d+\): error (.*(?:\n .*)*)", said, re.MULTILINE)
    }
    wanted = {number: line.split(" // ")[1] for number, line in enumerate(text.split("\n"), 1) if " // " in line}
    assert errors.keys() == wanted.keys() and all(wanted[line] in errors[line] for line in wanted), said


def test_the_client_writes_the_golden_bytes(site):
    calls = [
        f"await door.publish('step_drop', {json.dumps({**golden['drop'], 'stamp': None})}, {{stamp: {json.dumps(golden['drop']['stamp'])}}});".replace(
            '"stamp": null, ', ""
        )
        for golden in GOLDEN
    ]
    opening = "import { Door } from './door.js'; const door = new Door({url: 'URL', agent: 'unused'});"
    run_with(REFERENCE, site.folder / "ts", "\n".join([opening, *calls]), site.gate().url)
    assert site.staged_golden()


def test_the_client_gives_each_outcome(site):
    text = (PROGRAMS / "outcomes.ts").read_text()
    assert run_with(REFERENCE, site.folder / "ts", text, site.gate().url) == [
        ["accepted", False],
        ["refused", False, "/payload"],
        ["waited again", "accepted", "same id"],
        ["cancelled", False],
        ["DoorError", 404],
        ["DoorError", 404],
    ]
    gate = site.processes[0]
    gate.kill()
    gate.wait()
    assert json_lines(run("node", site.folder / "ts" / "program.js").stdout) == [["unavailable", True]]
    assert site.run("tail")[0]["record"]["payload"]["segmentation"][0]["end"] == 2**63 - 1


def test_each_door_that_a_wrapped_agent_opens_has_its_own_idempotency_keys(site, monkeypatch):
    monkeypatch.setenv("DROPGATE_RUN_ID", "r-7")
    text = """
import { Door } from './door.js';
const [first, second] = [new Door({url: 'URL', agent: 'a'}), new Door({url: 'URL', agent: 'a'})];
const named = () => new Door({url: 'URL', agent: 'a', runId: 'r-7'});
const body = {question: 'q', allowed_sources: [], as_of: '2026-01-31'};
for (const door of [first, first, second, named(), named()]) {
  console.log(JSON.stringify(await door.publish('research_request', body, {idempotencyKey: 'k'})));
}
"""
    ids = [outcome["drop_id"] for outcome in run_with(REFERENCE, site.folder / "ts", text, site.gate().url)]
    assert [ids.index(drop_id) for drop_id in ids] == [0, 0, 2, 3, 3]
    assert {line["record"]["stamp"]["run_id"] for line in site.run("tail")} == {"r-7"}


def test_every_value_and_branch_survives_the_client(tmp_path):
    def literal(sample):
        text = json.dumps(sample["body"]).replace(str(2**63 - 1), f"{2**63 - 1}n").replace("-0.0", "-0")
        return re.sub(r'"(NaN|-?Infinity)"', r"\1", text)

    calls = [
        f"console.log(JSON.stringify(await door.publish('{sample['contract']}', {literal(sample)}, "
        f"{{key: 'one', {'stamp: stamp()' if sample['contract'] == 'scalars.v1' else ''}}})));"
        for sample in SAMPLES
    ]
    opening = (
        "import { Door } from './door.js'; const door = new Door({url: 'URL', agent: 'unused'});\n"
        "const stamp = () => ({drop_id: crypto.randomUUID(), agent: 'a', tenant: 't', produced_at: new Date().toISOString()});"
    )
    with Pipeline(contracts=TRIAL) as pipeline:
        outcomes = run_with(TRIAL, tmp_path, "\n".join([opening, *calls]), pipeline.url)
        assert {outcome["outcome"] for outcome in outcomes} == {"accepted"}, outcomes
        for name in ["scalars.v1", "unions.v1", "awkward-names.v1"]:
            wanted = [CLASSES[name].parse(sample["body"]).to_json() for sample in SAMPLES if sample["contract"] == name]
            assert [drop.body.to_json() for drop in pipeline.sink(CLASSES[name])][: len(wanted)] == wanted


def test_the_types_take_all_that_tail_writes(tmp_path):
    lines = [
        f"export const body{number}: Contracts['{name}']['body'] = {json.dumps(body)};"
        for number, (name, body) in enumerate(written_bodies())
    ]
    text = "\n".join(["import type { Contracts } from './contracts.js';", *lines])
    assert compile_with(TRIAL, tmp_path, "written.ts", text) == ""


def test_the_client_publishes_an_answer_to_a_strict_schema(tmp_path):
    text = """
import { Door } from './door.js';
const door = new Door({url: 'URL', agent: 'a'});
const answer = (card: object[]) => ({document_id: 'd', payload: {kind: 'card', summary: 's', card}});
for (const given of [answer([{key: 'k', value: 'v'}]), JSON.stringify(answer([{key: 'k'}]))]) {
  console.log(JSON.stringify(await door.publishStrict('step_drop', given)));
}
"""
    with Pipeline(contracts=REFERENCE) as pipeline:
        accepted, refused = run_with(REFERENCE, tmp_path, text, pipeline.url)
        assert [drop.body.payload.card for drop in pipeline.sink(StepDrop)] == [{"k": "v"}]
    assert (accepted["outcome"], refused["violations"][0]["path"]) == ("accepted", "/payload/card")


def test_a_stage_posts_to_a_typed_handler_which_sees_its_violations(site):
    site.gate()
    with Door(ResearchRequest, Run("asker")) as door:
        for question in ["mended", "later", "throws"]:
            door.publish(request(question), key="one").confirm()
    folder = site.folder / "ts"
    assert compile_with(REFERENCE, folder, "handler.ts", (PROGRAMS / "handler.ts").read_text()) == ""
    serve = """
import { createServer } from 'node:http';
import { listener } from './ts/handler.js';
const server = createServer(listener).listen(0, '127.0.0.1', () => console.log(server.address().port));
"""
    port = site.start("node", "--input-type=module", "-e", serve, stdout=subprocess.PIPE).stdout.readline().strip()
    options = ["--contract", "research_request", "--backoff", "10ms", "--until-drained"]
    ran = run(BUILT / "dropgate", "stage", site.name, "--post", f"http://127.0.0.1:{port}/", *options)
    assert ran.returncode == 1, "it has set a drop aside"
    eventually("the outputs land", lambda: len(site.run("tail", "--contract", "step_drop")) == 2)
    labels = [line["record"]["payload"]["label"] for line in site.run("tail", "--contract", "step_drop")]
    assert labels == ["mended by asker, attempt 2", "later by asker, attempt 1"]
    [letter] = site.run("dlq", "export", "--stage", site.name, "--reveal")
    assert letter["record"]["question"] == "throws" and "Error: no answer" in json.dumps(letter)
