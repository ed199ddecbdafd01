"""Generated classes as pydantic models: what frameworks rely on."""

import copy
import json
import pickle
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from flavours import classified
from harness import generate_module
from jsonschema import Draft202012Validator
from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator
from reference.contracts import Carve, Classify, Family, Member, ResearchRequest, ResultArtifact, StepDrop
from test_models import bodies
from trial import contracts as trial

from dropgate import RefusedError

LINE = {"type": "record", "name": "Line", "fields": [{"name": "count", "type": "int", "minimum": 1}]}
ORDER = {
    "name": "Order",
    "fields": [
        {"name": "confidence", "type": ["null", "double"], "minimum": 0, "maximum": 1, "default": None},
        {"name": "lines", "type": {"type": "array", "items": LINE}, "uniqueItems": True, "default": []},
        {
            "name": "rate",
            "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 8}],
            "default": None,
        },
        {"name": "from", "type": "string", "maxLength": 3, "default": ""},
    ],
}
OVERCONFIDENT = {"document_id": "d", "payload": {"kind": "classify", "label": "l", "confidence": 90}}


class Wrapping(BaseModel):
    drops: list[StepDrop]


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory) -> ModuleType:
    return generate_module(tmp_path_factory.mktemp("shop"), {"order.v1": ORDER})


def faults(make: Callable[[], object]) -> list[tuple[str, tuple[int | str, ...]]]:
    with pytest.raises(ValidationError) as raised:
        make()
    return [(line["type"], line["loc"]) for line in raised.value.errors()]


def test_every_value_and_branch_survives_each_kind_of_dump() -> None:
    for _, body in bodies():
        kind, adapter = type(body), TypeAdapter(type(body))
        copies = [
            kind.model_validate(body.model_dump(mode="json")),
            kind.model_validate_json(body.model_dump_json()),
            kind.model_validate(json.loads(body.to_json())),
            adapter.validate_json(adapter.dump_json(body), strict=True),
            kind(**dict(body)),
            pickle.loads(pickle.dumps(body)),
            copy.deepcopy(body),
        ]
        # Compared as text, since NaN equals nothing.
        assert {own.to_json() for own in copies} == {body.to_json()}


def test_a_dump_in_python_mode_validates_again() -> None:
    for body in (trial.Scalars(), classified(), ResearchRequest(question="q", allowed_sources=[], as_of=date.today())):
        assert type(body).model_validate(body.model_dump()) == body


def test_a_small_decimal_is_dumped_without_an_exponent(shop: ModuleType) -> None:
    order = shop.Order(rate=Decimal("0.00000001"))
    assert shop.Order.model_validate(order.model_dump(mode="json")) == order


@pytest.mark.parametrize(
    ("make", "prefix"),
    [
        (lambda: StepDrop(**OVERCONFIDENT), ("payload",)),
        (lambda: StepDrop.model_validate(OVERCONFIDENT), ("payload",)),
        (lambda: StepDrop.model_validate_json(json.dumps(OVERCONFIDENT)), ("payload",)),
        (lambda: TypeAdapter(list[StepDrop]).validate_json(json.dumps([OVERCONFIDENT])), (0, "payload")),
        (lambda: Wrapping(drops=[classified(), OVERCONFIDENT]), ("drops", 1, "payload")),
        (lambda: Classify(kind="classify", label="l", confidence=90), ()),
    ],
)
def test_each_way_to_validate_runs_the_rules(make: Callable[[], object], prefix: tuple[int | str, ...]) -> None:
    assert faults(make) == [("rule_failed", (*prefix, "confidence"))]


def test_a_rule_has_an_error_for_each_field_that_it_read_and_stays_one_violation() -> None:
    with pytest.raises(ValidationError) as raised:
        Member(number=1, title="t", first_page=3, last_page=2)
    assert [(line["loc"], line["input"]) for line in raised.value.errors()] == [
        (("first_page",), 3),
        (("last_page",), 2),
    ]
    [violation] = raised.value.violations
    assert (violation.rule, violation.path, violation.fields) == ("pages_in_order", "", ("/first_page", "/last_page"))


def test_constraints_point_at_their_values(shop: ModuleType) -> None:
    wrong = {"confidence": 90, "lines": [{"count": 1}, {"count": 0}], "from_": "long"}
    assert set(faults(lambda: shop.Order.model_validate(wrong))) == {
        ("invalid_value", ("confidence",)),
        ("invalid_value", ("lines", 1, "count")),
        ("invalid_value", ("from",)),
    }
    assert faults(lambda: shop.Line(count=0)) == [("invalid_value", ("count",))]
    wrapped = {"twins": {"trial.Debit": {"amount": 1}}, "mixed": [{"array": [None]}]}
    assert faults(lambda: trial.Unions.model_validate(wrapped)) == [("invalid_value", ("mixed", 0, 0))]


def test_one_except_handles_the_refusals_of_a_class_and_of_a_door() -> None:
    with pytest.raises(RefusedError) as by_class:
        StepDrop(**OVERCONFIDENT)
    with pytest.raises(RefusedError) as by_parse:
        StepDrop.parse(OVERCONFIDENT)
    assert pickle.loads(pickle.dumps(by_class.value)).outcome == by_parse.value.outcome


def test_an_error_never_has_a_sensitive_value() -> None:
    class Holder(BaseModel):
        artifact: ResultArtifact

    given = {"name": "n", "media_type": "text/plain", "sha256": bytes(32), "content": "secret!", "uri": "u"}
    for wrong in (given, {**given, "content": b"secret!"}, {"content": b"secret!"}):
        with pytest.raises(ValidationError) as raised:
            Holder(artifact=wrong)
        assert "secret" not in f"{raised.value} {raised.value.errors()}"


def test_typed_values_stay_as_they_were_given() -> None:
    member = Member(number=1, title="t", first_page=1, last_page=1)
    carve = Carve(kind="carve", members=[member], family={"family_id": "f", "member_count": 1})
    assert carve.members[0] is member and carve.family == Family(family_id="f", member_count=1)

    at = datetime(2026, 1, 31, 1, 2, 3, 456789, timezone(timedelta(hours=2)))
    scalars = trial.Scalars(at=at, single=0.3, date="2026-01-31")
    assert (scalars.at.isoformat(), scalars.single, scalars.date) == (at.isoformat(), 0.3, date(2026, 1, 31))
    assert trial.Scalars.model_validate_json(scalars.model_dump_json()).at == at.replace(microsecond=456000).astimezone(
        UTC
    )

    given = {"document_id": "d", "payload": {"kind": "classify", "label": "l", "confidence": 0.5}}
    assert StepDrop.model_validate(given).model_dump(exclude_unset=True) == given


def test_a_constructors_dict_is_a_map_even_if_it_looks_like_a_wrapper() -> None:
    given = {"twins": trial.Debit(amount=1), "mixed": [{"string": "x"}], "nested": {"map": {}}}
    made, validated = trial.Unions(**given), trial.Unions.model_validate(given)
    assert (made.mixed, made.nested) == ([{"string": "x"}], {"map": {}})
    assert (validated.mixed, validated.nested) == (["x"], {})


def test_assignments_check_types_and_leave_the_rules_to_the_door() -> None:
    member = Member(number=1, title="t", first_page=1, last_page=1)
    member.first_page = 5
    member.last_page = 6
    assert (member.first_page, member.last_page) == (5, 6)
    drop = classified()
    assert faults(lambda: setattr(drop, "payload", OVERCONFIDENT["payload"]))[0][0] == "rule_failed"


@pytest.mark.parametrize("value", [object(), {1: 2}, {"\ud83d": 1}, "\ud83d", 10**400, (1,), [[]]])
def test_whatever_is_given_is_refused_and_raises_nothing_else(value: Any) -> None:
    for wrong in ({"document_id": value, "payload": value}, {**OVERCONFIDENT, "other": value}, value):
        assert faults(lambda wrong=wrong: StepDrop.model_validate(wrong))


def test_an_input_that_holds_itself_is_refused() -> None:
    tree: dict[str, Any] = {}
    tree["Leaf"] = tree
    items: list[Any] = []
    items.append(items)
    assert faults(lambda: trial.Tree(**tree)) == faults(lambda: trial.Tree(Leaf=items)) == [("limit_exceeded", ())]


def test_a_subclass_keeps_its_fields_defaults_and_validators() -> None:
    class Own(ResearchRequest):
        allowed_sources: list[str] = ["archive"]  # noqa: RUF012 - pydantic copies it
        note: str = ""

        @field_validator("question")
        @classmethod
        def shout(cls, question: str) -> str:
            return question.upper()

    own = Own.model_validate({"question": "q", "as_of": "2026-01-31", "note": "n"})
    assert (type(own), own.question, own.allowed_sources, own.note) == (Own, "Q", ["archive"], "n")
    assert faults(lambda: Own(question="", as_of=date.today())) == [("rule_failed", ("question",))]


def test_a_shared_record_is_refused_alone_only_if_no_contract_takes_it(tmp_path: Path) -> None:
    def holding(minimum: int) -> dict[str, Any]:
        line = {**LINE, "fields": [{"name": "count", "type": "int", "minimum": minimum}]}
        return {"name": f"From{minimum}", "fields": [{"name": "line", "type": line}]}

    module = generate_module(tmp_path, {"bulk.v1": holding(10), "retail.v1": holding(1)})
    line = module.Line(count=5)
    assert module.Retail(line=line).line is line
    assert faults(lambda: module.Bulk(line=line)) == [("invalid_value", ("line", "count"))]
    assert faults(lambda: module.Line(count=0)) == [("invalid_value", ("count",))]


def test_pydantics_json_schema_describes_what_validation_takes(shop: ModuleType) -> None:
    properties = shop.Order.model_json_schema()["properties"]
    assert properties["confidence"]["anyOf"][0] == {"type": "number", "minimum": 0, "maximum": 1}
    assert (properties["lines"]["uniqueItems"], properties["rate"]["anyOf"][0]["type"]) == (True, "string")
    for mode in ("validation", "serialization"):
        is_valid = Draft202012Validator(trial.Unions.model_json_schema(mode=mode)).is_valid
        assert is_valid({"twins": {"trial.Debit": {"amount": 1}}}) and not is_valid({"twins": {"amount": 1}})
