"""Runs the recipe, and prints what its model is told of the refusal."""

import json

from langchain_core.language_models import GenericFakeChatModel
from recipe import summarise
from script import MENDED, WRONG

model = GenericFakeChatModel(messages=iter([f"Here it is: {json.dumps(body)}" for body in (WRONG, MENDED)]))
messages = summarise(model, "A lease.")["messages"]
print(messages[-2].text)
