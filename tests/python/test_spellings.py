"""JSON values, labels, named tags and hyphens, through each generated form of one contract."""

import json
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from harness import generate_module
from jsonschema import Draft202012Validator
from test_documents import generated
from test_typescript import compile_with
from test_typing import mypy
from test_validation import faults

from dropgate import Door, RefusedError, Run
from dropgate.testing import Pipeline

JSON = {"type": "string", "json": True}


def tagged(name: str, label: str, *fields: dict[str, Any]) -> dict[str, Any]:
    tag = {"type": "enum", "name": f"{name}Tag", "symbols": ["only"], "labels": {"only": label}}
    return {"type": "record", "name": name, "discriminator": "from", "fields": [{"name": "from", "type": tag}, *fields]}


FORM = {"type": "enum", "name": "Form", "symbols": ["_10_K", "other"], "labels": {"_10_K": "10-K"}}
EXTRA = {"name": "extra", "type": ["null", {"type": "map", "values": JSON}], "default": None}
FILING = {
    "name": "Filing",
    "namespace": "my-team.filings",
    "fields": [
        {"name": "form", "type": FORM, "default": "_10_K"},
        {"name": "details", "type": JSON, "default": '{"a": [true, null]}'},
        {"name": "maybe", "type": [JSON, "null"], "default": "1"},
        {"name": "source", "type": [tagged("Mail", "e-mail", EXTRA), tagged("Post", "by post")]},
        {"name": "again", "type": ["null", "Mail"], "default": None},
    ],
}
BODIES = [
    {
        "form": "10-K",
        "details": {"string": [2**64 - 1, 1.5, None, "é"]},
        "maybe": {"string": "no wrapper"},
        "source": {"from": "e-mail", "extra": {"map": {"map": {"a": 1}}}},
        "again": {"from": "e-mail", "extra": {"k": "text"}},
    },
    {"form": "other", "details": None, "maybe": None, "source": {"from": "by post"}, "again": None},
    {"form": "other", "details": '{"only": "text"}', "maybe": [], "source": {"from": "by post"}, "again": None},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("filings")


@pytest.fixture(scope="module", autouse=True)
def types(folder: Path) -> ModuleType:
    return generate_module(folder, {"filing.v1": FILING})


def test_they_survive_validation_the_door_and_the_reader(folder: Path, types: ModuleType) -> None:
    filings = [types.Filing.model_validate(body) for body in BODIES]
    assert (filings[0].form, filings[0].details) == ("10-K", BODIES[0]["details"])
    assert filings[0].source == types.Mail(from_="e-mail", extra={"map": {"a": 1}})
    assert [json.loads(filing.to_json()) for filing in filings] == BODIES
    assert [filing.model_dump(mode="json") for filing in filings] == BODIES
    assert [types.Filing.parse(body) for body in BODIES] == [types.Filing(**dict(own)) for own in filings] == filings
    with Pipeline(contracts=folder / "contracts") as pipeline, Door(types.Filing, Run("a")) as door:
        for filing in filings:
            door.publish(filing, key="one").confirm()
        assert [drop.body for drop in pipeline.sink(types.Filing)] == filings


def test_defaults_and_symbols_are_given_as_labels_and_values(types: ModuleType) -> None:
    filing = types.Filing(source=types.Post(from_="by post"))
    assert (filing.form, filing.details, filing.maybe) == ("10-K", {"a": [True, None]}, 1)
    assert types.Filing.model_validate({"form": "_10_K", "source": {"from": "by post"}}) == filing


@pytest.mark.parametrize("value", [float("nan"), {1: 2}, [b"bytes"], {"a": object()}])
def test_what_json_lacks_is_no_json_value(types: ModuleType, value: object) -> None:
    filing = types.Filing(source=types.Post(from_="by post"))
    assert faults(lambda: types.Filing(source=filing.source, details=value)) == [("invalid_value", ("details",))]
    filing.details = value
    with pytest.raises(RefusedError, match="invalid_value at /details"):
        filing.to_json()


def test_the_strict_form_has_a_json_value_as_its_text(types: ModuleType) -> None:
    answer = {
        **BODIES[0],
        "details": json.dumps(BODIES[0]["details"]),
        "maybe": json.dumps(BODIES[0]["maybe"]),
        "source": {"from": "e-mail", "extra": [{"key": "map", "value": '{"a": 1}'}]},
        "again": {"from": "e-mail", "extra": [{"key": "k", "value": '"text"'}]},
    }
    Draft202012Validator(types.Filing.strict_schema("openai")).validate(answer)
    assert types.Filing.parse_strict(answer) == types.Filing.parse(BODIES[0])
    with pytest.raises(RefusedError, match="malformed at /details: holds JSON text"):
        types.Filing.parse_strict({**answer, "details": "plain words"})


def test_the_schemas_and_the_types_take_them(folder: Path, types: ModuleType) -> None:
    for schema in (
        generated("json-schema", folder / "contracts", folder / "js")["filing.v1"],
        types.Filing.model_json_schema(),
    ):
        is_valid = Draft202012Validator(schema).is_valid
        assert all(map(is_valid, BODIES)) and not is_valid({**BODIES[1], "form": "_10_K"})
    text = f"import type {{ Filing }} from './contracts.js';\nexport const all: Filing[] = {json.dumps(BODIES)};"
    assert compile_with(folder / "contracts", folder / "ts", "bodies.ts", text) == ""
    ran = mypy("contracts.py", cwd=folder)
    assert ran.returncode == 0, ran.stdout
