"""Runs the recipe, and prints what its model is told of the refusal."""

import asyncio

from agents.testing import ScriptedModel, assistant_message, function_call
from recipe import summarise
from script import MENDED, WRONG

calls = [[function_call("publish_summary", body, call_id=str(number))] for number, body in enumerate([WRONG, MENDED])]
model = ScriptedModel([*calls, [assistant_message("Done.")]])
asyncio.run(summarise(model, "A lease."))
model.assert_complete()
assert model.calls[0].tools[0].strict_json_schema
print(model.calls[1].input[-1]["output"])
