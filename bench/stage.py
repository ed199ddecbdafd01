"""The Python stage of `bench/run stages`. It runs in a project folder, and publishes one `step_drop` for each input.

usage: stage.py NAME CLASS_OF_INPUT CONCURRENCY SECONDS_A_DROP
"""

import asyncio
import importlib
import sys
from typing import Any

from dropgate import Drop, Outputs, Stage

contracts = importlib.import_module("contracts")
name, source, concurrency, wait = sys.argv[1], getattr(contracts, sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
answer = contracts.StepDrop(document_id="d", payload=contracts.Classify(kind="classify", label="l", confidence=1))


async def handle(drop: Drop[Any, Any], out: Outputs) -> None:
    if wait:
        await asyncio.sleep(wait)
    out.publish(drop.body if source is contracts.StepDrop else answer)


Stage(source, name, handle, concurrency=concurrency).run()
