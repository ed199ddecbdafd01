"""Finding the contracts that judge a generated class's input."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from . import _native
from ._errors import validation_error
from .outcomes import RefusedError


class Arguments(dict[str, Any]):
    """The keyword arguments of a constructor. A dict among them is a map, even if it looks like a union's wrapper."""


class Validator:
    """The judge of one class, which is `generated` or a subclass of it.

    `shapes` has a function for each contract with that class, since a contract is compiled only when it is needed.
    """

    def __init__(
        self, kind: type[BaseModel], generated: type[BaseModel], shapes: Sequence[Callable[[], _native.Shape]]
    ) -> None:
        self._kind = kind
        self._generated = generated
        self._other_shapes = shapes[1:]
        self.shape = shapes[0]()
        self.record_id = self.shape.record_id(generated)

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """The input with typed values alone. Raises `ValidationError` if the judge refuses it."""
        prefers_maps = type(given) is Arguments
        if self._kind is self._generated:
            return self._judge(given, prefers_maps)
        added = {key: value for key, value in given.items() if key in self._added_keys}
        inherited = {key: value for key, value in given.items() if key not in added}
        return self._judge(self._added_defaults(given) | inherited, prefers_maps) | added

    def _judge(self, given: dict[str, Any], prefers_maps: bool) -> dict[str, Any]:
        try:
            return self.shape.validate(self.record_id, given, prefers_maps, is_counted=not self._other_shapes)
        except RefusedError as refusal:
            violations = refusal.violations
        is_sensitive = self.shape.is_sensitive
        # Contracts that share a record may give it different rules, and it is not known yet which one it will go into.
        for compile_shape in self._other_shapes:
            shape = compile_shape()
            is_last = compile_shape is self._other_shapes[-1]
            try:
                return shape.validate(shape.record_id(self._generated), given, prefers_maps, is_counted=is_last)
            except RefusedError:
                is_sensitive |= shape.is_sensitive
        raise validation_error(self._kind.__name__, violations, given, is_sensitive)

    @functools.cached_property
    def _added_keys(self) -> set[str]:
        """The names and aliases of the subclass's own fields."""
        added = {
            name: field for name, field in self._kind.model_fields.items() if name not in self._generated.model_fields
        }
        return {*added, *(field.alias for field in added.values() if field.alias)}

    def _added_defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The subclass's defaults for the required fields that `given` lacks."""
        defaults = {}
        for name, inherited in self._generated.model_fields.items():
            field = self._kind.model_fields[name]
            is_absent = name not in given and inherited.serialization_alias not in given
            if is_absent and inherited.is_required() and not field.is_required():
                defaults[name] = field.get_default(call_default_factory=True, validated_data=given)
        return defaults
