"""Runs the recipe, and prints what its model is told of the refusal."""

from pydantic_ai import ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from recipe import summarise
from script import MENDED, WRONG


def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    is_retry = len(messages) > 1
    if is_retry:
        [error] = messages[-1].parts[0].content
        print(f"/{'/'.join(error['loc'])}: {error['msg']}")
    return ModelResponse(parts=[ToolCallPart(info.output_tools[0].name, MENDED if is_retry else WRONG)])


summarise(FunctionModel(answer), "A lease.")
