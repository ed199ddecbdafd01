"""Stages: read one contract, run many handlers at once, and publish their outputs exactly once."""

import asyncio
import contextlib
import functools
import math
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import Any

from . import _native
from ._closing import is_default_sigterm, log
from ._handlers import handlers_for
from .aio import wait_until_ended
from .client import Client, or_default, require_text
from .model import Generated, shape_of
from .outcomes import Drop, StageCounts
from .outputs import Outputs

_TROUBLE_INTERVAL = 1.0


class Stage[B, S]:
    """An agent's main loop: it calls `handler` for each drop of `contract`, and publishes what that gives to `out`.

    A handler may run twice for a drop, and the outputs of only one run count. Drops with one Kafka key run in order.
    Stages of one contract with the same `name` share its drops and their progress. A plain `def` runs on threads.

    After `attempts` failures a drop becomes a dead letter. `timeout` limits one attempt, `backoff` is the wait before
    the second, and `grace` the time that running handlers have when the stage stops; all are in seconds. `id` names
    this member, so that a restart takes over at once; by default later processes on this host get the same.
    """

    def __init__(
        self,
        contract: Generated[B, S],
        name: str,
        handler: Callable[[Drop[B, S], Outputs], Awaitable[None] | None],
        *,
        concurrency: int = 64,
        attempts: int = 3,
        timeout: float = 300.0,
        backoff: float = 1.0,
        grace: float = 20.0,
        id: str | None = None,
        client: Client | None = None,
        route: str | None = None,
    ) -> None:
        require_text(name=name)
        if not callable(handler):
            raise TypeError(f"handler needs to be a function, not a {type(handler).__name__}")
        if any(math.isnan(number) or number < 0 for number in (concurrency, attempts, timeout, backoff, grace)):
            raise ValueError("concurrency, attempts, timeout, backoff and grace cannot be negative")
        self.name = name
        self._shape = shape_of(contract)
        self._handler = handler
        self._options = (concurrency, attempts, timeout, backoff, grace, id)
        self._client = client
        self._route = route
        self._stop_requests = 0
        self._native: _native.Stage | None = None

    def run(self, *, until_drained: bool = False) -> StageCounts:
        """Runs until SIGTERM, Ctrl-C or `stop`. With `until_drained`, only until all that the sink held is finished."""
        return run_stages(self, until_drained=until_drained)[0]

    async def serve(self, *, until_drained: bool = False) -> StageCounts:
        """The same in the running event loop. Cancelling it stops the stage, with the grace.

        Unless the program handles SIGTERM itself, that signal stops the stage first, and then ends the process.
        """
        client = await asyncio.to_thread(or_default, self._client)
        start = functools.partial(_native.Stage, client._native.on_route(self._route), self._shape, self.name)
        try:
            self._native = native = await asyncio.to_thread(start, self._options, until_drained)
            for _ in range(self._stop_requests):
                native.stop()
            with _sigterm_guard.watching(self):
                return await self._dispatch(native)
        finally:
            self._native = None
            self._stop_requests = 0

    def stop(self) -> None:
        """Starts no more handlers, and gives the running ones the grace. A second call ends that. Any thread may call it."""
        self._stop_requests += 1
        if (native := self._native) is not None:
            native.stop()

    async def _dispatch(self, native: _native.Stage) -> StageCounts:
        handlers = handlers_for(self.name, self._handler)
        reporting = asyncio.create_task(self._report_trouble(native))
        cancellation = None
        try:
            while True:
                try:
                    await wait_until_ended(native)
                    started, cancelled, counts = native.take_events()
                    if cancelled:
                        log.warning(
                            "%s: cancelled %d handlers after their timeout, the grace or a rebalance",
                            self.name,
                            len(cancelled),
                        )
                    for task_id in cancelled:
                        handlers.cancel(task_id)
                    for task in started:
                        handlers.start(task)
                    if counts is not None:
                        break
                    # Handlers that never wait must not keep the loop from its other tasks.
                    await asyncio.sleep(0)
                except asyncio.CancelledError as error:
                    cancellation = error
                    native.stop()
        finally:
            reporting.cancel()
            handlers.close()
            native.abandon()
        if cancellation is not None:
            raise cancellation
        return counts

    async def _report_trouble(self, native: _native.Stage) -> None:
        reported = None
        while True:
            await asyncio.sleep(_TROUBLE_INTERVAL)
            if (trouble := native.trouble) != reported:
                log.warning("%s: %s", self.name, trouble or "the stage goes on")
                reported = trouble


def run_stages(*stages: Stage[Any, Any], until_drained: bool = False) -> list[StageCounts]:
    """Runs several stages in this process, as `Stage.run` does. If one cannot go on, the others are stopped."""

    async def serve_all() -> list[StageCounts]:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(stage.serve(until_drained=until_drained)) for stage in stages]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [task.result() for task in tasks]

    def stop_all() -> None:
        for stage in stages:
            stage.stop()

    with _catching((signal.SIGTERM, signal.SIGINT), stop_all):
        return asyncio.run(serve_all())


@contextlib.contextmanager
def _catching(signals: tuple[signal.Signals, ...], on_signal: Callable[[], None]) -> Iterator[None]:
    def handle(_number: int, _frame: FrameType | None) -> None:
        on_signal()

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in signals if is_main}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class _SigtermGuard:
    """Holds SIGTERM back until the stages in a program's own event loop have stopped."""

    def __init__(self) -> None:
        self._stages: set[Stage[Any, Any]] = set()
        self._catching = contextlib.ExitStack()
        self._was_signalled = False

    @contextlib.contextmanager
    def watching(self, stage: Stage[Any, Any]) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        if not self._stages and is_default_sigterm():
            self._catching.enter_context(_catching((signal.SIGTERM,), self._stop_all))
        self._stages.add(stage)
        try:
            yield
        finally:
            self._stages.discard(stage)
            if not self._stages:
                self._catching.close()
                if self._was_signalled:
                    signal.raise_signal(signal.SIGTERM)

    def _stop_all(self) -> None:
        self._was_signalled = True
        for stage in self._stages:
            stage.stop()


_sigterm_guard = _SigtermGuard()
