"""What mypy says of right and of wrong programs."""

import os
import re
import sys

from harness import CACHE, GENERATED, ROOT, run

MISUSE = """
from datetime import date
from typing import assert_never
from contracts import *
from dropgate import *
from dropgate import aio
from dropgate.built_in import read_return

door = Door(StepDrop, Run("a"))
request = ResearchRequest(question="q", allowed_sources=[], as_of=date.today())
door.publish({"document_id": "d"})  # has incompatible type "dict[str, str]"; expected "StepDrop"
door.publish(request)  # has incompatible type "ResearchRequest"; expected "StepDrop"
Door(dict, Run("a"))  # has incompatible type "type[dict[_KT, _VT]]"; expected "Generated[
Asker(StepDrop, Run("a"))  # has incompatible type "type[StepDrop]"; expected "Request[
Carve(kind="carve", members=[])  # Missing named argument "family" for "Carve"
Card(kind="carve", summary="s", card={})  # has incompatible type "Literal['carve']"; expected "Literal['card']"
Family(family_id="f", member_count=1, run_id="r")  # Unexpected keyword argument "run_id" for "Family"
ResearchRequest(question="q", allowed_sources="s", as_of=date.today())  # incompatible type "str"; expected "list[str]"

for item in Reader(StepDrop, "r"):
    item.stamp.agent  # Item "Undecodable" of "Drop[StepDrop, Stamp] | Undecodable" has no attribute "stamp"

if isinstance(ending := Asker(ResearchRequest, Run("a")).ask(request).wait(), Answered):
    if ending.reply.body.status != "complete":
        assert_never(ending.reply.body.status)  # has incompatible type "Literal['blocked']"

def forgets_unknown(receipt: Receipt) -> None:
    outcome = receipt.wait()
    if not isinstance(outcome, Accepted | Refused | Pending | Unavailable | Cancelled):
        assert_never(outcome)  # has incompatible type "Unknown"

def forgets_killed(text: str) -> None:
    match word := read_return(text, door="run").body.ending:
        case "complete" | "harvest_unverified" | "protocol_failed" | "failed": pass
        case "timed_out" | "infra_failed" | "cancelled" | "refused": pass
        case _: assert_never(word)  # has incompatible type "Literal['killed']"

async def handler(drop: Drop[StepDrop, Stamp], out: Outputs) -> None:
    out.publish(request)
    out.publish({"question": "q"})  # has incompatible type "dict[str, str]"

def returns_its_output(drop: Drop[StepDrop, Stamp], out: Outputs) -> ResearchRequest: return request

Stage(StepDrop, "s", handler)
Stage(ResearchRequest, "s", handler)  # expected "Callable[[Drop[ResearchRequest, Stamp], Outputs]
Stage(StepDrop, "s", returns_its_output)  # Argument 3 to "Stage" has incompatible type

async def in_asyncio() -> None:
    async with aio.Door(StepDrop, Run("a")) as door:
        await door.publish(request)  # has incompatible type "ResearchRequest"; expected "StepDrop"
"""


def mypy(*files, cwd):
    environment = {**os.environ, "MYPYPATH": str(GENERATED / "reference")}
    return run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--cache-dir",
        CACHE / "mypy-users",
        *files,
        cwd=cwd,
        env=environment,
        timeout=300,
    )


def test_misuse_gets_the_diagnostic_that_explains_it(tmp_path):
    (tmp_path / "misuse.py").write_text(MISUSE)
    said = mypy("misuse.py", cwd=tmp_path).stdout
    errors = {int(line): text for line, text in re.findall(r"^misuse.py:(\d+): error: (.*)", said, re.MULTILINE)}
    wanted = {number: line.split("  # ")[1] for number, line in enumerate(MISUSE.split("\n"), 1) if "  # " in line}
    assert errors.keys() == wanted.keys() and all(wanted[line] in errors[line] for line in wanted), said


def test_the_example_and_the_most_awkward_generated_code_pass(tmp_path):
    (tmp_path / "awkward.py").write_text((GENERATED / "trial" / "contracts.py").read_text())
    ran = mypy(
        "awkward.py", *(ROOT / "examples" / "research" / name for name in ["planner.py", "researcher.py"]), cwd=tmp_path
    )
    assert ran.returncode == 0, ran.stdout


def test_the_stubs_match_the_native_module(tmp_path):
    ran = run(sys.executable, "-m", "mypy.stubtest", "dropgate._native", cwd=tmp_path, timeout=300)
    assert ran.returncode == 0, ran.stdout
