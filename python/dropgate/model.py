"""The base classes and field types that generated code imports."""

import decimal
import functools
import json
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, time
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, cast
from uuid import UUID

from pydantic import BaseModel, ConfigDict, FieldSerializationInfo, ValidationError, field_serializer, model_validator

from . import _native
from ._annotations import Bytes, Decimal, Int, Keywords, Long, Wrapper
from ._errors import as_refusal
from ._validation import Arguments, Validator

__all__ = [
    "Bytes",
    "Contract",
    "Decimal",
    "Generated",
    "Int",
    "Keywords",
    "Long",
    "Record",
    "Request",
    "Source",
    "Wrapper",
    "dump_in_json_form",
]

type Written = str | bytes | Mapping[str, Any] | None

_is_assigning = ContextVar("is_assigning", default=False)


class Record(BaseModel):
    """A record of a contract. Its validation reads the JSON form too, and runs the constraints and rules."""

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
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _judge(cls, given: Any) -> Any:
        # An assignment is not judged, since a rule on two fields may be broken between two of them.
        if _is_assigning.get():
            _is_assigning.set(False)
            return given
        validator = _validator_of(cls)
        return validator.validate(given) if validator and isinstance(given, dict) else given

    # Type checkers must go on seeing pydantic's own signatures.
    if not TYPE_CHECKING:

        def __init__(self, /, **data: Any) -> None:
            try:
                self.__pydantic_validator__.validate_python(Arguments(data), self_instance=self)
            except ValidationError as error:
                raise as_refusal(error) from None

        # Otherwise pydantic would send all validation through it.
        __init__.__pydantic_base_init__ = True

        @classmethod
        def model_validate(cls, obj: Any, **options: Any) -> Self:
            try:
                return super().model_validate(obj, **options)
            except ValidationError as error:
                raise as_refusal(error) from None

        @classmethod
        def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
            try:
                return super().model_validate_json(json_data, **options)
            except ValidationError as error:
                raise as_refusal(error) from None

        def __setattr__(self, name: str, value: Any) -> None:
            token = _is_assigning.set(name in self.__pydantic_fields__)
            try:
                super().__setattr__(name, value)
            finally:
                _is_assigning.reset(token)


def dump_in_json_form(*names: str) -> Any:
    """A serializer for fields with a union whose branch pydantic's own JSON would lose."""

    def dump(self: Record, value: object, info: FieldSerializationInfo) -> Any:
        validator = cast(Validator, _validator_of(type(self)))
        return json.loads(validator.shape.field_to_json(validator.record_id, info.field_name, value))

    # With a return type, pydantic would describe the field by that, and not by its own type.
    dump.__annotations__ = {}
    return field_serializer(*names, when_used="json")(dump)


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
    def parse(cls, written: Written) -> Self:
        """Reads a model's text, or the arguments of its tool call, in the JSON form.

        Raises `RefusedError` with all that is wrong. Rules that need the stamp or the time are left to the door.
        """
        return cast(Self, shape_of(cls).parse(_encoded(written), is_strict=False))

    @classmethod
    def strict_schema(cls, provider: Literal["openai", "anthropic", "gemini"]) -> dict[str, Any]:
        """The JSON Schema for a tool or a response in that provider's strict mode. `parse_strict` reads the answers."""
        return cast(dict[str, Any], json.loads(shape_of(cls).strict_schema(provider)))

    @classmethod
    def parse_strict(cls, written: Written) -> Self:
        """The same as `parse`, for an answer to `strict_schema`."""
        return cast(Self, shape_of(cls).parse(_encoded(written), is_strict=True))

    def to_json(self) -> str:
        """The JSON form, which `parse` reads back whole."""
        return shape_of(type(self)).to_json(self)


def _encoded(written: Written) -> bytes:
    if isinstance(written, Mapping):
        written = _dumps(written)
    return written.encode(errors="surrogatepass") if isinstance(written, str) else written or b""


def _json_text(value: object) -> str:
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, decimal.Decimal):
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


@functools.cache
def _validator_of(kind: type[Record]) -> Validator | None:
    """`None` for a class that no contract has."""
    # A user's subclass is judged as the generated class that it extends.
    for base in kind.__mro__:
        if "_source" in vars(base):
            return Validator(kind, base, [functools.partial(shape_of, base)])
        if Record in base.__bases__ and (holders := _contracts_with(base)):
            return Validator(kind, base, [functools.partial(shape_of, holder) for holder in holders])
    return None


def _contracts_with(record: type) -> list[Generated[Any, Any]]:
    neighbours: list[Any] = [found for found in Contract.__subclasses__() if found.__module__ == record.__module__]
    return [found for found in neighbours if hasattr(found, "_source") and record in found._source().records.values()]
