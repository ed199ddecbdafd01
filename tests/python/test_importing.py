"""`dropgate schemas import --pydantic`: the contract is held to its model on generated values."""

import copy
import importlib.util
import json
import random
import sys
import textwrap

import pydantic
import pytest
from harness import BUILT, run

MODELS = """
import datetime, decimal, enum, uuid
from typing import Annotated, Any, Literal
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, NaiveDatetime

print("a module may print")

class Base(BaseModel):
    model_config = ConfigDict(extra="forbid")

class Risk(str, enum.Enum):
    low = "low"
    very_high = "very high"

class Paragraph(Base):
    type: Literal["text/plain"]
    text: str = Field(min_length=1, max_length=5)

class Table(Base):
    type: Literal["table", "grid"]
    rows: list[list[float]] = Field(max_length=2)

class Section(Base):
    title: str = Field(pattern=r"^\\w+$")
    parts: list[Annotated[Paragraph | Table, Field(discriminator="type")]] = []
    sections: list["Section"] = Field(default_factory=list)

class Filing(Base):
    form: Literal["10-K", "10-Q"]
    risk: Risk | None = Risk.low
    confidence: float = Field(ge=0, le=1)
    pages: int = Field(gt=0, multiple_of=2)
    quarter: Literal[1, 2, 3, 4] | None = None
    revenue: decimal.Decimal = Field(max_digits=6, decimal_places=2, ge=0)
    filed: datetime.date
    seen: AwareDatetime
    local: NaiveDatetime
    id: uuid.UUID
    tags: set[str] = Field(max_length=3)
    point: tuple[Annotated[float, Field(le=90)], str, bool]
    scores: dict[Literal["a", "b"], Annotated[int, Field(lt=10)]]
    metadata: dict[str, Any]
    anything: Any
    size: int | str
    body: Section
    amends: "Filing | None" = None
"""

GOOD = {
    "form": "10-K", "risk": "very high", "confidence": 0.5, "pages": 2, "quarter": 1, "revenue": "12.50",
    "filed": "2026-01-31", "seen": "2026-01-31T10:00:00Z", "local": "2026-01-31T10:00:00",
    "id": "0b8f6c1e-6d0a-4c57-9a43-2f1f7f0e9d11", "tags": ["x", "y"], "point": [1.5, "north", True],
    "scores": {"a": 1}, "metadata": {"agent": [1, {"b": None}]}, "anything": {"string": "a"}, "size": 1,
    "body": {
        "title": "Zoë",
        "parts": [{"type": "text/plain", "text": "one"}, {"type": "grid", "rows": [[1.5], []]}],
        "sections": [{"title": "inner"}],
    },
}  # fmt: skip

VALUES = [
    None, True, 0, 1, 2, 3, 4, -2, 10, 92, 0.25, 1.5, 90.5, "", "a", "b", "é", "two words", "toolong", "10-Q", "8-K", "low",
    "table", "text/plain", "0.01", "-1.00", "1.234", "9999.99", "10000.00", "2026-02-28", "2026-02-30",
    "2026-02-28T10:00:00+01:00", "2026-02-28T10:00:00", [], ["a"], [[0.5]], ["a", "b", "c", "d"], {}, {"b": 9}, {"c": 1},
    {"title": "t"}, {"type": "table", "rows": []},
]  # fmt: skip


def dropgate(*arguments, **more):
    return run(BUILT / "dropgate", *arguments, **more)


def import_models(folder, source, *arguments):
    (folder / "models.py").write_text(textwrap.dedent(source))
    return dropgate("schemas", "import", "--python", sys.executable, *arguments, cwd=folder)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def mutated(generator):
    """The good value with one or two parts replaced, removed or added, and sometimes inside itself."""
    value = copy.deepcopy(GOOD)
    if generator.random() < 0.2:
        value["amends"] = copy.deepcopy(GOOD)
    for _ in range(generator.choice([1, 1, 2])):
        *path, last = generator.choice(list(places(value))[1:])
        holder = value
        for key in path:
            holder = holder[key]
        change, new = generator.random(), copy.deepcopy(generator.choice(VALUES))
        if change < 0.1:
            del holder[last]
        elif change < 0.2 and isinstance(holder, list):
            holder.append(new)
        elif change < 0.2:
            holder["extra"] = new
        else:
            holder[last] = new
    return value


def is_in_json_form(value):
    """Pydantic also reads other spellings of these values, and removes a set's repeated items."""
    if not isinstance(value, dict):
        return True
    spelt_as_number = any(type(value.get(name)) in (int, float) for name in ("filed", "seen", "local", "revenue"))
    is_date_alone = value.get("local") == "2026-02-28"
    is_timestamp_text = any(
        value.get(name) in ("0.01", "-1.00", "1.234", "9999.99", "10000.00") for name in ("filed", "seen", "local")
    )
    tags = value.get("tags")
    has_repeats = isinstance(tags, list) and any(tags.count(tag) > 1 for tag in tags)
    is_flag_for_number = value.get("quarter") is True
    is_odd = spelt_as_number or is_date_alone or is_timestamp_text or has_repeats or is_flag_for_number
    return not is_odd and is_in_json_form(value.get("amends"))


def test_the_contract_takes_exactly_what_its_model_takes(tmp_path, monkeypatch):
    imported = import_models(tmp_path, MODELS, "--pydantic", "models.py", "--no-stamp")
    assert (imported.returncode, imported.stdout) == (0, "models.py:Filing: written to contracts/filing.v1.avsc\n")
    assert dropgate("schemas", "lint", cwd=tmp_path).returncode == 0
    specification = importlib.util.spec_from_file_location("filing_models", tmp_path / "models.py")
    models = importlib.util.module_from_spec(specification)
    monkeypatch.setitem(sys.modules, "filing_models", models)
    specification.loader.exec_module(models)

    generator = random.Random(17)
    texts, expected = [], []
    for value in filter(is_in_json_form, [GOOD, *(mutated(generator) for _ in range(5000))]):
        try:
            model = models.Filing.model_validate_json(json.dumps(value), strict=True)
            texts.append(model.model_dump_json())
            expected.append(True)
            expected.append(True)
        except pydantic.ValidationError:
            expected.append(False)
        texts.append(json.dumps(value))
    checked = dropgate("check", "--contract", "filing", "--output", "json", cwd=tmp_path, input="\n".join(texts))
    results = [json.loads(line) for line in checked.stdout.splitlines()]

    assert [(text, result) for text, result, ok in zip(texts, results, expected, strict=True) if result["ok"] != ok][
        :3
    ] == []
    assert min(expected.count(True), expected.count(False)) > 1000


def test_what_only_python_can_check_is_listed_and_a_secret_is_masked(tmp_path):
    source = """
        import datetime, decimal, uuid
        from typing import Annotated
        from pydantic import AfterValidator, BaseModel, Field, HttpUrl, SecretStr, field_validator, model_validator

        def is_ticker(text): return text

        class Quote(BaseModel):
            ticker: Annotated[str, AfterValidator(is_ticker)]
            price: decimal.Decimal
            source: HttpUrl
            key: SecretStr
            day: datetime.date = Field(gt=datetime.date(2000, 1, 1))
            id: uuid.UUID = Field(default_factory=uuid.uuid4)

            @field_validator("price")
            @classmethod
            def is_round(cls, price): return price

            @model_validator(mode="after")
            def is_consistent(self): return self
    """
    imported = import_models(tmp_path, source, "--pydantic", "models:Quote", "--output", "json")
    notes = json.loads(imported.stdout)["without"]
    for part in [
        "`is_ticker`",
        "`Quote.is_round`",
        "`Quote.is_consistent`",
        "decimal's exact size",
        "format `uri`",
        "limits on a date",
        "`uuid4`",
    ]:
        assert sum(part in note for note in notes) == 1, (part, notes)
    assert len(notes) == 7, notes
    fields = {
        field["name"]: field for field in json.loads((tmp_path / "contracts/quote.v1.avsc").read_text())["fields"]
    }
    assert fields["key"]["sensitive"] and "default" not in fields["id"] and fields["stamp"]["type"] == "fleet.Stamp"
    assert dropgate("schemas", "lint", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--pydantic", "models:Nope"], "models has no pydantic model Nope; it has: Fine, Clash"),
        (["--pydantic", "missing:Fine"], "cannot import missing"),
        (["--pydantic", "missing.py"], "there is no file missing.py"),
        (["--pydantic", "models.py"], "`run_id` is also a field of the stamp"),
        (["--pydantic", "models:Fine", "missing.avsc"], "missing.avsc: cannot be read"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, arguments, cause):
    source = """
        from pydantic import BaseModel
        class Fine(BaseModel):
            n: int
        class Clash(BaseModel):
            run_id: str
    """
    imported = import_models(tmp_path, source, *arguments)
    assert imported.returncode != 0 and cause in imported.stdout + imported.stderr, imported
    assert not (tmp_path / "contracts").exists()
