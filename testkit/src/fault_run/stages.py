"""One stage of the fault run's pipeline. It runs in a project folder.

usage: stages.py STAGE MEMBER_ID THROWING HANGING CRASHING     the last three are numbers of documents

Each output's trail is its input's, followed by a random token of the handler's run and the output's place in that run.
"""

import asyncio
import importlib
import logging
import os
import random
import sys
from pathlib import Path
from typing import Any

from dropgate import Drop, Outputs, Stage

contracts = importlib.import_module("contracts")
name, member, throwing, hanging, crashing = sys.argv[1:]
source, target, most_outputs = {
    "split": (contracts.Document, contracts.Section, 3),
    "examine": (contracts.Section, contracts.Finding, 2),
    "annotate": (contracts.Finding, contracts.Note, 2),
}[name]


def is_poison(trail: str, document: str) -> bool:
    """A poison document fails in its first part only."""
    number, *steps = trail.removeprefix("#").split("/")
    return number == document and all(":0:" in step for step in steps) and not Path("mended").exists()


async def handle(drop: Drop[Any, Any], out: Outputs) -> None:
    trail = drop.body.trail
    token, count = os.urandom(4).hex(), random.randint(1, most_outputs)
    for index in range(count):
        out.publish(target(trail=f"{trail}/{token}:{index}:{count}"))
        await asyncio.sleep(random.uniform(0, 0.05))
    if name == "split" and is_poison(trail, crashing):
        os._exit(1)
    if name == "examine" and Path("model-down").exists():
        raise ConnectionRefusedError
    if name == "examine" and is_poison(trail, throwing):
        raise ValueError("the model's answer has no findings")
    if name == "annotate" and is_poison(trail, hanging):
        await asyncio.Event().wait()


logging.getLogger("dropgate").addFilter(lambda record: not record.exc_info)
Stage(source, name, handle, timeout=8, backoff=0.2, id=member).run()
