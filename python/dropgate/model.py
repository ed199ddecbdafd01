"""The base classes and field types that generated code imports."""

import base64
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Annotated, Any, Protocol, Self, cast
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from . import _native

Int = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Long = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# Pydantic's own base64 has the URL alphabet.
Bytes = Annotated[bytes, PlainSerializer(lambda raw: base64.b64encode(raw).decode(), str, when_used="json")]


class Record(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        validate_assignment=True,
        validate_by_name=True,
        serialize_by_alias=True,
        val_json_bytes="base64",
        ser_json_inf_nan="strings",
        protected_namespaces=(),
        defer_build=True,
    )


@dataclass(frozen=True)
class Source[B, S]:
    """The contract that a generated class carries with it."""

    body: type[B]
    stamp: type[S]
    file_name: str
    records: Mapping[str, type[Record]]
    text: str


class Generated[B, S](Protocol):
    """A generated contract's class."""

    def _source(self) -> Source[B, S]: ...


class Request[B, S, R, RS](Generated[B, S], Protocol):
    """The class of a contract that names its `reply`."""

    def _reply(self) -> Generated[R, RS]: ...


class Contract(Record):
    """The body of a contract: every field but the stamp."""

    @classmethod
    def parse(cls, written: str | bytes | Mapping[str, Any] | None) -> Self:
        """Reads a model's text, or the arguments of its tool call, in the JSON form.

        Raises `RefusedError` with all that is wrong. Rules that need the stamp or the time are left to the door.
        """
        if isinstance(written, Mapping):
            written = _dumps(written)
        text = written.encode(errors="surrogatepass") if isinstance(written, str) else written or b""
        return cast(Self, shape_of(cls).parse(text))

    def to_json(self) -> str:
        """The JSON form, which `parse` reads back whole."""
        return shape_of(type(self)).to_json(self)


def _json_text(value: object) -> str:
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"parse needs the JSON form, which has no {type(value).__name__}")


def _dumps(arguments: Mapping[str, Any]) -> str:
    # The first pass writes NaN and the infinities bare, and the JSON form has them in strings.
    return json.dumps(json.loads(json.dumps(dict(arguments), default=_json_text), parse_constant=str))


def shape_of(contract: object) -> _native.Shape:
    if not (isinstance(contract, type) and hasattr(contract, "_source")):
        raise TypeError(f"needs a contract's class from `dropgate schemas gen python`, not {contract!r}")
    return _compile(contract)


def shape_of_body(body: object) -> _native.Shape:
    kind: Any = type(body)
    if not hasattr(kind, "_source"):
        raise TypeError(f"needs an instance of a class from `dropgate schemas gen python`, not a {kind.__name__}")
    return _compile(kind)


@functools.cache
def _compile(contract: Generated[Any, Any]) -> _native.Shape:
    source = contract._source()
    return _native.Shape(source.body, source.file_name, source.records, source.text)
