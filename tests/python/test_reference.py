"""docs/python.md names all that the package makes public."""

import dataclasses
import inspect
import re
from types import ModuleType

import pytest
from harness import ROOT

import dropgate
from dropgate import aio, built_in, testing

PAGE = (ROOT / "docs" / "python.md").read_text()


def public_names(module: ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return module.__all__
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    return [name for name in own if not name.startswith(("_", "pytest_"))]


def members(value: object) -> set[str]:
    """A class's methods, properties and fields, and the parameters of all that can be called."""
    found, functions = set(), [value]
    if inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("dropgate.")]
        # The rest of a generated class is pydantic's, or its contract's.
        own = [base for base in own if base.__name__ != "Record" and "built_in.contracts" not in base.__module__]
        found = {name for base in own for name in vars(base)} - set(dir(dropgate.model.Record))
        found |= {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        functions = [getattr(value, name, None) for name in found if not name.startswith("_")]
        functions = [getattr(function, "__func__", function) for function in functions]
        functions += [] if issubclass(value, Exception | dropgate.model.Record) else [value.__init__]
    # Only the package makes the classes that take a native handle or task.
    for function in filter(inspect.isfunction, functions):
        found |= set(inspect.signature(function).parameters) - {"self", "cls", "handle", "task"}
    return {name for name in found if not name.startswith("_")}


@pytest.mark.parametrize("module", [dropgate, aio, testing, built_in], ids=lambda module: module.__name__)
def test_each_public_name_has_a_section_or_a_row_with_all_its_members(module: ModuleType) -> None:
    [part] = [part for part in re.split(r"^## ", PAGE, flags=re.MULTILINE) if part.startswith(f"`{module.__name__}`")]
    sections = re.split(r"^### ", part, flags=re.MULTILINE)
    places = sections[1:] + [line.removeprefix("| ") for line in part.splitlines() if line.startswith("| `")]
    for name in public_names(module):
        about = [place for place in places if re.match(rf"(`\w+`, )*`{name}\b", place)]
        assert about, f"docs/python.md lacks {module.__name__}.{name}"
        words = {word for code in re.findall(r"`([^`]*)`", " ".join(about)) for word in re.findall(r"\w+", code)}
        assert members(getattr(module, name)) - words == set(), name
