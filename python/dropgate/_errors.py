"""The judge's violations as pydantic's errors, and back."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from .outcomes import Refused, RefusedError, Violation

_MASK = "<masked>"
_CONTEXT_KEYS = {"path", "rule", "fields", "message"}


class RefusedValidationError(ValidationError, RefusedError):
    """The judge's refusal of a generated class's input. One `except RefusedError` handles this and a door's."""

    def __init__(self, *_: object, **__: object) -> None:
        self.violations = _violations_in(self)
        self.outcome = Refused(self.violations, "door", None, None, False)


def validation_error(title: str, violations: Iterable[Violation], given: object, is_sensitive: bool) -> ValidationError:
    """An error for each violation, or for each field that its rule read."""
    details = []
    for violation in violations:
        for pointer in violation.fields or (violation.path,):
            location, value = _locate(pointer, given)
            details.append(_details(violation, location, _MASK if is_sensitive else value))
    return ValidationError.from_exception_data(title, details, hide_input=True)


def as_refusal(error: ValidationError) -> ValidationError:
    """The same error as a `RefusedError` too, if it is all the judge's."""
    details = []
    for line in error.errors():
        if (violation := _violation(line)) is None:
            return error
        details.append(_details(violation, line["loc"], line["input"]))
    return RefusedValidationError.from_exception_data(error.title, details, hide_input=True)


def violations_of(error: BaseException) -> tuple[Violation, ...]:
    """What the judge found, if the error comes from it."""
    if isinstance(error, RefusedError):
        return error.violations
    return _violations_in(error) if isinstance(error, ValidationError) else ()


def _violations_in(error: ValidationError) -> tuple[Violation, ...]:
    # A rule has a line for each of its fields.
    return tuple(dict.fromkeys(filter(None, map(_violation, error.errors()))))


def _details(violation: Violation, location: tuple[int | str, ...], value: object) -> InitErrorDetails:
    # Pydantic fills the template key by key, so the message comes last and keeps its own braces.
    context = {"path": violation.path, "rule": violation.rule, "fields": violation.fields, "message": violation.message}
    return {"type": PydanticCustomError(violation.code, "{message}", context), "loc": location, "input": value}


def _violation(line: ErrorDetails) -> Violation | None:
    context = line.get("ctx", {})
    if context.keys() != _CONTEXT_KEYS:
        return None
    return Violation(line["type"], context["path"], context["message"], context["rule"], tuple(context["fields"]))


def _locate(pointer: str, value: Any) -> tuple[tuple[int | str, ...], object]:
    """A JSON Pointer as pydantic's location, and the value there. That is `None` if the input has none."""
    location: list[int | str] = []
    for token in pointer.split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        # A path has no step for a union's wrapper.
        if isinstance(value, dict) and key not in value and len(value) == 1:
            [inner] = value.values()
            if isinstance(inner, list) and key.isdecimal() or key in _entries(inner):
                value = inner
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            location.append(int(key))
            value = value[int(key)]
        else:
            location.append(key)
            value = _entries(value).get(key)
    return tuple(location), value


def _entries(value: object) -> dict[Any, Any]:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {fields[name].serialization_alias or name: own for name, own in value if name in fields}
    return value if isinstance(value, dict) else {}
