"""Generated classes, without Kafka."""

import json
import pickle
from datetime import UTC, date, datetime
from uuid import uuid4

import pytest
from flavours import classified, unjudged
from harness import SAMPLES, TRIAL
from pydantic import ValidationError
from reference.contracts import Member, ResearchRequest, ResultArtifact, Stamp, StepDrop
from trial import contracts as trial

from dropgate import Door, RefusedError, Run
from dropgate.testing import Pipeline

CLASSES = {
    "scalars.v1": trial.Scalars,
    "unions.v1": trial.Unions,
    "awkward-names.v1": trial.AwkwardNamesV1,
    "awkward-names.v2": trial.AwkwardNames,
}

# The JSON form has no wrapper for these, although other values of their branches need one.
PLAIN_BRANCHES = {
    "twins": {"trial.Debit": {"amount": 1}},
    "mixed": [1, 1.5, "not base64!", {"amount": 1}, {"any": "map"}],
    "nested": {"a": {"b": 1}},
}


def bodies():
    """An instance with every value and branch, each with its contract's name."""
    samples = [*SAMPLES, {"contract": "unions.v1", "body": PLAIN_BRANCHES}]
    return [(sample["contract"], CLASSES[sample["contract"]].parse(sample["body"])) for sample in samples]


def written_bodies():
    """The same as `tail` writes them."""
    return [(name, json.loads(body.to_json())) for name, body in bodies()]


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: StepDrop(document_id="d", payload=classified().payload, run_id="r"), "unknown_field /run_id"),
        (lambda: StepDrop(document_id="d", payload={"label": "l", "confidence": 1.0}), "missing_field /payload/kind"),
        (lambda: StepDrop(document_id="d", payload={"kind": "carve", "members": []}), "missing_field /payload/family"),
        (
            lambda: Stamp(drop_id=uuid4(), run_id="r", agent="a", produced_at=datetime.now()),
            "invalid_value /produced_at",
        ),
        (
            lambda: ResearchRequest(question="q", allowed_sources="archive", as_of=date.today()),
            "invalid_value /allowed_sources",
        ),
        (lambda: Member(number="1", title="t", first_page=1, last_page=1), "invalid_value /number"),
        (lambda: Member(number=2**31, title="t", first_page=1, last_page=1), "invalid_value /number"),
        (lambda: ResultArtifact(name="n", media_type="m", sha256=b"short"), "invalid_value /sha256"),
        (lambda: setattr(classified(), "document_id", 5), "string_type /document_id"),
        (lambda: trial.Unions(twins={"amount": 1}), "invalid_value /twins"),
        (lambda: Member(number=1, title=b"t", first_page=1, last_page=1), "invalid_value /title"),
        (lambda: Member(number=1, title=date.today(), first_page=1, last_page=1), "invalid_value /title"),
    ],
)
def test_a_wrong_value_fails_at_construction(make, fault):
    with pytest.raises(ValidationError) as raised:
        make()
    first = raised.value.errors()[0]
    assert f"{first['type']} /{'/'.join(first['loc'])}" == fault


def test_every_value_and_branch_survives_class_door_and_reader():
    with Pipeline(contracts=TRIAL) as pipeline:
        for number, sample in enumerate(SAMPLES):
            contract = CLASSES[sample["contract"]]
            body = contract.parse(sample["body"])
            with Door(contract, Run("a", stamp={"tenant": "acme"})) as door:
                assert door.publish(body, key="one").wait().origin
            # Compared as text, since NaN equals nothing.
            assert repr(pipeline.sink(contract)[-1].body) == repr(body) == repr(contract.parse(body.to_json())), number
        scalars, unions = pipeline.sink(trial.Scalars), pipeline.sink(trial.Unions)
    assert [type(drop.body.twins).__name__ for drop in unions] == ["Debit", "Credit", "Credit", "Debit"]
    assert unions[3].body.mixed[:7] == [None, True, 1, 1.0, "AAAA", b"\0\0\0", date(2026, 1, 31)]
    assert (scalars[1].body.raw, scalars[1].body.at) == (
        b"\xfb\xff\xbf",
        datetime(9999, 12, 31, 23, 59, 59, 999000, UTC),
    )
    assert (scalars[0].stamp.tenant, unions[0].stamp) == ("acme", None)


def test_the_defaults_in_code_are_the_contracts():
    assert json.loads(trial.Scalars().to_json()) == json.loads(trial.Scalars.parse("{}").to_json())
    assert trial.AwkwardNamesV1(type="t") == trial.AwkwardNamesV1.parse('{"type": "t"}')
    assert trial.Unions(twins=trial.Credit(amount=1)) == trial.Unions.parse({"twins": {"trial.Credit": {"amount": 1}}})
    renamed = trial.AwkwardNamesV1(type="t", from_=12, from__=11, json_=17)
    assert json.loads(renamed.to_json()).items() >= {"from": 11, "from_": 12, "json": 17}.items()
    assert trial.AwkwardNamesV1.parse(renamed.model_dump_json()) == renamed


def test_parse_gives_the_violations_ready_for_the_model():
    with pytest.raises(RefusedError) as raised:
        StepDrop.parse({"document_id": "d", "payload": {"kind": "carve", "members": "none"}, "run": 1})
    assert str(pickle.loads(pickle.dumps(raised.value))).splitlines() == [
        "step_drop.v1 was refused:",
        "- invalid_value at /payload/members: needs an array",
        "- missing_field at /payload/family: needs the field `family`",
        "- unknown_field at /run: fleet.StepDrop has no such field",
    ]
    with pytest.raises(RefusedError) as raised:
        StepDrop.parse(f"```json\n{unjudged(float('nan')).to_json()}\n```".encode())
    assert raised.value.violations[0].rule == "confidence_is_a_probability"


@pytest.mark.parametrize(
    "written", [None, "", b"\xff", '"\ud83d"', {"document_id": "\ud83d"}, {"document_id": date.today()}]
)
def test_whatever_a_model_writes_is_refused_and_raises_nothing_else(written):
    with pytest.raises(RefusedError):
        StepDrop.parse(written)


def test_docs_carry_over_and_sensitive_fields_stay_out_of_logs():
    assert "a request needs a question" in ResearchRequest.__doc__
    assert "tenant or a trace id" in Stamp.model_fields["baggage"].description
    assert "secret" not in repr(ResultArtifact(name="n", media_type="text/plain", sha256=bytes(32), content=b"secret"))
