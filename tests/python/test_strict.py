"""Strict tool schemas, checked by their providers' own converters, and answers in their form."""

import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anthropic
import pytest
from agents.strict_schema import ensure_strict_json_schema
from google.genai import _transformers as gemini
from harness import REFERENCE, TRIAL, dropgate, generate_module
from jsonschema import Draft202012Validator
from openai.lib._pydantic import _ensure_strict_json_schema
from reference.contracts import ResearchRequest, ResearchReturn, ResultArtifact, StepDrop
from test_models import CLASSES
from test_spellings import FILING
from test_validation import ORDER
from trial import contracts as trial

from dropgate import Contract, RefusedError

type Schema = dict[str, Any]

PROVIDERS = ["openai", "anthropic", "gemini"]
# As the SDK documents them for `response_json_schema`.
GEMINI_KEYWORDS = {
    *["$defs", "$ref", "type", "format", "title", "description", "enum", "items", "minItems", "maxItems"],
    *["minimum", "maximum", "anyOf", "properties", "required"],
}
LEAF = {"Leaf": 1, "branches": []}
UNIONS = {
    "twins": {"trial.Credit": {"amount": 1}},
    "tagged": {"kind": "open", "why": {"trial.Debit": {"amount": 2}}, "ratio": 0.5},
    "alone": {"kind": "open", "why": None, "ratio": 1},
    "mixed": [None, True, {"long": 1}, {"bytes": "AAAA"}, [1, "1"], {"map": [{"key": "string", "value": "x"}]}],
    "nested": [{"key": "map", "value": []}],
    "next": None,
    "tree": {"Leaf": {"trial.Tree": json.dumps(LEAF)}, "branches": [{"key": "b", "value": json.dumps(LEAF)}]},
}


@pytest.fixture(scope="module")
def contracts(tmp_path_factory: pytest.TempPathFactory) -> list[type[Contract]]:
    shop = generate_module(tmp_path_factory.mktemp("shop"), {"order.v1": ORDER, "filing.v1": FILING})
    return [ResearchRequest, ResearchReturn, ResultArtifact, StepDrop, *CLASSES.values(), shop.Filing, shop.Order]


def parts(schema: Schema) -> Iterator[Schema]:
    """The schema and all those inside it."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    for part in inner + ([schema["items"]] if "items" in schema else []):
        yield from parts(part)


def has_cycle(schema: Schema, root: Schema, seen: tuple[str, ...] = ()) -> bool:
    names = [part["$ref"].split("/")[-1] for part in parts(schema) if "$ref" in part]
    return any(name in seen or has_cycle(root["$defs"][name], root, (*seen, name)) for name in names)


def test_openais_converters_have_nothing_to_change(contracts: list[type[Contract]]) -> None:
    for contract in contracts:
        schema = contract.strict_schema("openai")
        assert ensure_strict_json_schema(copy.deepcopy(schema)) == schema
        converted = copy.deepcopy(schema)
        assert _ensure_strict_json_schema(converted, path=(), root=converted) == schema


def test_anthropics_converter_has_nothing_to_change(contracts: list[type[Contract]]) -> None:
    for contract in contracts:
        schema = contract.strict_schema("anthropic")
        converted = anthropic.transform_schema(schema)
        assert not has_cycle(schema, schema)
        # It leaves out the type beside an enum.
        for part in parts(schema):
            if "enum" in part:
                del part["type"]
        assert converted == schema


def test_geminis_converter_takes_every_keyword(contracts: list[type[Contract]]) -> None:
    for contract in contracts:
        schema = contract.strict_schema("gemini")
        assert {keyword for part in parts(schema) for keyword in part} <= GEMINI_KEYWORDS
        assert not has_cycle(schema, schema)
        assert list(gemini.t_schema(None, copy.deepcopy(schema)).properties) == schema["required"]


def test_a_constraint_is_a_keyword_where_that_is_taken_and_always_in_the_description(
    contracts: list[type[Contract]],
) -> None:
    schemas = [contracts[-1].strict_schema(provider) for provider in PROVIDERS]
    assert [schema["properties"]["confidence"]["anyOf"][1].get("maximum") for schema in schemas] == [1, None, 1]
    assert all("`confidence` needs" in schema["description"] for schema in schemas)
    with pytest.raises(ValueError, match="openai, anthropic, gemini"):
        StepDrop.strict_schema("other")


def test_an_answer_with_maps_wrappers_and_recursion_is_read_back() -> None:
    for provider in PROVIDERS:
        Draft202012Validator(trial.Unions.strict_schema(provider)).validate(UNIONS)
    leaf = trial.Tree(Leaf=1)
    assert trial.Unions.parse_strict(UNIONS) == trial.Unions(
        twins=trial.Credit(amount=1),
        tagged=trial.Open(kind="open", why=trial.Debit(amount=2), ratio=0.5),
        alone=trial.Open(kind="open"),
        mixed=[None, True, 1, b"\0\0\0", [1, "1"], {"string": "x"}],
        nested={"map": {}},
        tree=trial.Tree(Leaf=leaf, branches={"b": leaf}),
    )


def answers(schema: Schema, root: Schema) -> list[Any]:
    """Values of a schema, which between them take each of its branches."""
    if "$ref" in schema:
        return answers(root["$defs"][schema["$ref"].split("/")[-1]], root)
    if "anyOf" in schema:
        return [answer for branch in schema["anyOf"] for answer in answers(branch, root)]
    match schema["type"]:
        case "object":
            each = {name: answers(inner, root) for name, inner in schema["properties"].items()}
            first = {name: values[0] for name, values in each.items()}
            return [first] + [{**first, name: value} for name, values in each.items() for value in values[1:]]
        case "array":
            return [[]] + [[item] for item in answers(schema["items"], root)]
        case "string":
            texts = {"trial.Tree": json.dumps(LEAF), "trial.Unions": json.dumps(UNIONS), "2026-01-31": "2026-01-31"}
            named = [text for word, text in texts.items() if word in schema.get("description", "")]
            return schema.get("enum") or named or ["AAAA"]
        case other:
            return [{"null": None, "boolean": True, "integer": 1, "number": 1}[other]]


def test_each_branch_that_the_schema_offers_has_one_reading() -> None:
    schema = trial.Unions.strict_schema("openai")
    offered = answers(schema, schema)
    read = {trial.Unions.parse_strict(answer).to_json() for answer in offered}
    assert len(read) == len(offered) > 40


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"nested": [{"key": "a", "value": [{"key": "b", "value": "1"}]}]}, "invalid_value at /nested/a/b"),
        ({"nested": [{"key": "a", "value": []}] * 2}, "malformed at /nested/a: needs each map key to appear once"),
        ({"nested": [{"key": "a"}]}, "invalid_value at /nested: needs each item to have a string `key`"),
        ({"tree": {"Leaf": {"trial.Tree": "{"}}}, "malformed at /tree/Leaf: holds JSON text, which needs valid JSON"),
    ],
)
def test_a_wrong_answer_is_refused_at_its_path(change: Schema, fault: str) -> None:
    with pytest.raises(RefusedError, match=fault):
        trial.Unions.parse_strict(f"Here it is: {json.dumps(UNIONS | change)}")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_command_writes_the_same_schemas(provider: Any, tmp_path: Path) -> None:
    for folder, name, contract in [(REFERENCE, "step_drop.v1", StepDrop), (TRIAL, "unions.v1", trial.Unions)]:
        dropgate("schemas", "gen", f"strict-{provider}", "--contracts", folder, "--out", tmp_path)
        assert json.loads((tmp_path / f"{name}.{provider}.json").read_text()) == contract.strict_schema(provider)
