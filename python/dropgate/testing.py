"""A pytest plugin. The fixture `dropgate_pipeline` runs the real gate in this process, on the embedded broker."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any, Self

import pytest

from . import _native, client
from ._closing import flush_all
from .model import Generated, shape_of
from .outcomes import Drop, DropgateError, StageCounts, Undecodable
from .stage import Stage


class Pipeline:
    """While it is entered, every door, asker, reader and stage that opens, here or in a child process, uses it."""

    def __init__(self, config: client.Path | None = None, *, contracts: client.Path | None = None) -> None:
        self._native = _native.Pipeline(config, contracts)
        self._environment = pytest.MonkeyPatch()
        self.url = self._native.url
        """Its HTTP address, for the HTTP door."""

    def run(self, *stages: Stage[Any, Any], timeout: float = 60.0) -> None:
        """Runs stages until they have handled all that was published, and all that they have published in turn."""
        asyncio.run(self.serve(*stages, timeout=timeout))

    async def serve(self, *stages: Stage[Any, Any], timeout: float = 60.0) -> None:
        """The same in the running event loop."""
        serving: asyncio.Task[StageCounts] | None = None
        try:
            async with asyncio.timeout(timeout):
                has_handled_any = True
                while has_handled_any:
                    has_handled_any = False
                    for stage in stages:
                        flush_all()
                        await asyncio.to_thread(self._native.settle)
                        serving = asyncio.create_task(stage.serve(until_drained=True))
                        counts = await asyncio.shield(serving)
                        has_handled_any |= counts.done + counts.set_aside > 0
        except TimeoutError:
            if serving is not None and not serving.done():
                stage.stop()
                stage.stop()
                await serving
            raise DropgateError(f"the stage {stage.name} has not finished within {timeout} s; see its log") from None

    def sink[B, S](self, contract: Generated[B, S], *, route: str | None = None) -> list[Drop[B, S]]:
        """The contract's drops that passed, once all that was published has been judged."""
        flush_all()
        items = self._native.sink(shape_of(contract), route)
        for item in items:
            if isinstance(item, Undecodable):
                raise DropgateError(f"the sink holds a record that cannot be read: {item.reason}")
        return items

    def dead_letters(self, *, route: str | None = None) -> list[dict[str, Any]]:
        """What the gate refused and stages set aside, as `dropgate dlq export --reveal --state all` shows it."""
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
