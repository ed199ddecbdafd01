"""A pytest plugin. The fixture `dropgate_pipeline` runs the real gate in this process, on the embedded broker."""

import json
from collections.abc import Iterator
from typing import Any, Self

import pytest

from . import _native, client
from ._closing import flush_all
from .model import Generated, shape_of
from .outcomes import Drop, DropgateError, Undecodable


class Pipeline:
    """While it is entered, every door, asker and reader that opens, here or in a child process, uses it."""

    def __init__(self, config: client.Path | None = None, *, contracts: client.Path | None = None) -> None:
        self._native = _native.Pipeline(config, contracts)
        self._environment = pytest.MonkeyPatch()
        self.url = self._native.url
        """Its HTTP address, for the HTTP door."""

    def sink[B, S](self, contract: Generated[B, S], *, route: str | None = None) -> list[Drop[B, S]]:
        """The contract's drops that passed, once all that was published has been judged."""
        flush_all()
        items = self._native.sink(shape_of(contract), route)
        for item in items:
            if isinstance(item, Undecodable):
                raise DropgateError(f"the sink holds a record that cannot be read: {item.reason}")
        return items

    def dead_letters(self, *, route: str | None = None) -> list[dict[str, Any]]:
        """What the gate refused, as `dropgate dlq export --reveal --state all` shows it."""
        flush_all()
        return [json.loads(letter) for letter in self._native.dead_letters(route)]

    def __enter__(self) -> Self:
        client.pipeline_clients.append(self._native.client)
        self._environment.setenv("DROPGATE_DEV", self._native.announcement)
        return self

    def __exit__(self, *_: object) -> None:
        client.pipeline_clients.remove(self._native.client)
        self._environment.undo()
        try:
            flush_all()
        finally:
            self._native.stop()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("dropgate_config", "the dropgate.toml of the dropgate_pipeline fixture", default="dropgate.toml")


@pytest.fixture
def dropgate_pipeline(request: pytest.FixtureRequest) -> Iterator[Pipeline]:
    """An empty pipeline for the project's contracts."""
    with Pipeline(request.config.rootpath / request.config.getini("dropgate_config")) as pipeline:
        yield pipeline
