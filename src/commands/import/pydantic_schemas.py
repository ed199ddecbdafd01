"""Prints the JSON Schemas of the pydantic models named as MODULE[:CLASS], with what those schemas cannot say."""

import importlib
import json
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

try:
    from pydantic import BaseModel
    from pydantic.json_schema import GenerateJsonSchema
except ImportError:
    sys.exit(f"{sys.executable} has no pydantic 2; activate the models' environment, or name its Python with --python")

Schema = dict[str, Any]

BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
# The size of a decimal whose model states none.
DEFAULT_DIGITS, DEFAULT_PLACES = 38, 18
# What `\w` matches for pydantic. In a contract it is ASCII.
WORD = r"\p{L}\p{M}\p{Nd}\p{Pc}"
CONTAINERS = (list, dict, set, frozenset, tuple)


def is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def gives_constant(factory: Any) -> bool:
    """Whether a `default_factory` gives the same value each time, unlike `uuid4` or `datetime.now`."""
    if is_model(factory):
        factories = (field.default_factory for field in factory.model_fields.values())
        return all(inner is None or gives_constant(inner) for inner in factories)
    return factory in CONTAINERS


def with_unicode_words(pattern: str) -> str:
    def replace(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return re.sub(r"\\.", lambda escape: WORD if escape[0] == r"\w" else escape[0], found[0])
        return {r"\w": f"[{WORD}]", r"\W": f"[^{WORD}]"}.get(found[0], found[0])

    return re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", replace, pattern)


class Generator(GenerateJsonSchema):
    """Pydantic's generator, with the formats that the importer knows, and a list of what is lost."""

    def __init__(self) -> None:
        super().__init__()
        self.not_carried: list[str] = []

    def lose(self, what: str) -> None:
        if what not in self.not_carried:
            self.not_carried.append(what)

    def generate_inner(self, schema: Any) -> Schema:
        kind = schema.get("type", "")
        if kind.startswith("function-"):
            self.lose_validator(schema["function"]["function"])
        if kind in ("date", "time", "datetime", "timedelta") and schema.keys() & {*BOUNDS, "now_op"}:
            self.lose(f"the limits on a {kind}; write them as a rule")
        settings = {**schema.get("config", {}), **schema}
        for change in ("strip_whitespace", "to_lower", "to_upper"):
            if settings.get(change) or settings.get(f"str_{change}"):
                self.lose(f"`{change}`, since a contract changes no value")
        if settings.get("allow_inf_nan") is False and kind != "decimal":
            self.lose("`allow_inf_nan=False`; give the field a minimum and a maximum")
        return super().generate_inner(schema)

    def lose_validator(self, function: Any) -> None:
        function = getattr(function, "func", function)
        module = getattr(function, "__module__", None) or ""
        if module.partition(".")[0] not in ("pydantic", "pydantic_core"):
            self.lose(f"the validator `{getattr(function, '__qualname__', function)}`, which is Python")

    def model_schema(self, schema: Any) -> Schema:
        if schema.get("post_init") and schema["cls"].model_post_init.__module__.partition(".")[0] != "pydantic":
            self.lose_validator(schema["cls"].model_post_init)
        return super().model_schema(schema)

    def default_schema(self, schema: Any) -> Schema:
        factory = schema.get("default_factory")
        if factory is None:
            return super().default_schema(schema)
        if gives_constant(factory):
            return super().default_schema(schema | {"default": factory()})
        self.lose(f"the default from `{getattr(factory, '__qualname__', factory)}`, so its field is required")
        return super().default_schema(schema)

    def field_is_required(self, field: Any, total: bool) -> bool:
        factory = field["schema"].get("default_factory")
        return (factory is not None and not gives_constant(factory)) or super().field_is_required(field, total)

    def decimal_schema(self, schema: Any) -> Schema:
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if places is None:
            # With a limit on all digits alone, they may all stand on either side of the point.
            digits, places = (DEFAULT_DIGITS, DEFAULT_PLACES) if digits is None else (2 * digits, digits)
            self.lose(
                f"a decimal's exact size, which is now {digits} digits, {places} after the point; set `decimal_places`"
            )
        written: Schema = {
            "type": "string",
            "format": "decimal",
            "precision": digits or DEFAULT_DIGITS,
            "scale": places,
        }
        for bound, keyword in {**BOUNDS, "multiple_of": "multipleOf"}.items():
            if schema.get(bound) is not None:
                written[keyword] = int(schema[bound]) if schema[bound] == int(schema[bound]) else float(schema[bound])
        return written

    def datetime_schema(self, schema: Any) -> Schema:
        return {
            "type": "string",
            "format": "date-time-local" if schema.get("tz_constraint") == "naive" else "date-time",
        }

    def time_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "time" if schema.get("tz_constraint") == "aware" else "time-local"}

    def str_schema(self, schema: Any) -> Schema:
        written = super().str_schema(schema)
        if "pattern" in written:
            written["pattern"] = with_unicode_words(written["pattern"])
        return written

    def dict_schema(self, schema: Any) -> Schema:
        written = super().dict_schema(schema)
        if schema.get("keys_schema", {}).get("type") == "int":
            written["propertyNames"] = {"pattern": "^-?[0-9]+$"}
        return written


def load_module(name: str) -> ModuleType:
    if name.endswith(".py"):
        path = Path(name).resolve()
        if not path.is_file():
            sys.exit(f"there is no file {name}")
        # A file in a package may import its neighbours.
        root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
        sys.path.insert(0, str(root))
        name = ".".join(path.relative_to(root).with_suffix("").parts)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        sys.exit(f"{sys.executable} cannot import {name}: {error}")


def describe(source: str, model: type[BaseModel]) -> Schema:
    generator = Generator()
    try:
        model.model_rebuild()
        schema = generator.generate(model.__pydantic_core_schema__)
    except (TypeError, NameError, RuntimeError) as error:
        sys.exit(f"{source} has no JSON Schema: {error}")
    return {"source": source, "schema": json.dumps(schema), "not_carried": generator.not_carried}


def describe_all(argument: str) -> list[Schema]:
    module_name, _, class_name = argument.partition(":")
    module = load_module(module_name)
    models = {name: value for name, value in vars(module).items() if is_model(value)}
    if class_name in models:
        return [describe(argument, models[class_name])]
    own = {name: model for name, model in models.items() if model.__module__ == module.__name__}
    if class_name or not own:
        sys.exit(f"{module_name} has no pydantic model {class_name}; it has: {', '.join(own) or 'none'}")
    # Without a class, the models that no other holds or extends are the contracts.
    described = {name: describe(f"{module_name}:{name}", model) for name, model in own.items()}
    held = {name: json.loads(found["schema"]).get("$defs", {}) for name, found in described.items()}

    def is_part_of(name: str, other: str) -> bool:
        is_held = name in held[other] and other not in held[name]
        return own[name] is not own[other] and (is_held or issubclass(own[other], own[name]))

    return [found for name, found in described.items() if not any(is_part_of(name, other) for other in own)]


def main() -> None:
    # What the models' modules print must not mix with the result.
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    arguments, sys.argv[1:] = sys.argv[1:], []
    json.dump([model for argument in arguments for model in describe_all(argument)], result)
    result.flush()


main()
