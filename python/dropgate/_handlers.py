"""Running a stage's handlers: coroutines as tasks, and plain functions on threads."""

import asyncio
import contextlib
import contextvars
import inspect
import queue
import socket
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from . import _native
from ._closing import log
from ._errors import violations_of
from ._tracing import HandlerSpans
from .outcomes import Drop, RetryLater
from .outputs import Outputs

type AnyHandler = Callable[[Drop[Any, Any], Outputs], Any]

_NO_SPAN = contextlib.nullcontext()
_MAX_CAUSES = 8
_CANCELLED = "the stage no longer waits for this handler"


class _Handlers:
    def __init__(self, stage: str, handler: AnyHandler) -> None:
        self._stage = stage
        self._handler = handler
        self._spans = HandlerSpans.if_installed(stage)
        self._loop = asyncio.get_running_loop()

    def _span(self, drop: Drop[Any, Any], task: _native.Task) -> contextlib.AbstractContextManager[None]:
        spans = self._spans
        if spans is not None and (spans.is_recording or drop.place.traceparent):
            return spans.around(drop.place, task.attempt)
        return _NO_SPAN

    def _fail(self, task: _native.Task, drop: Drop[Any, Any], error: BaseException) -> None:
        if isinstance(error, RetryLater):
            task.retry_later(error.seconds)
            return
        failure = f"{self._stage}: attempt {task.attempt} at {drop.place.origin} has failed"
        if task.is_sensitive:
            # The error's text may quote a sensitive field. Its frames have only source code.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.warning("%s\n%s%s: <masked>", failure, frames, type(error).__name__)
        else:
            log.warning("%s", failure, exc_info=error)
        text = "".join(traceback.format_exception(error)).encode(errors="replace")
        task.fail(type(error).__name__, text, violations_of(error), _is_transient(error))


def _is_transient(error: BaseException | None, depth: int = 0) -> bool:
    """Whether the error, or one of its causes, says that a service was away or overloaded."""
    if error is None or depth > _MAX_CAUSES:
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(_is_transient(inner, depth + 1) for inner in error.exceptions)
    # HTTP clients and model SDKs have the status on the error, or on its response.
    owners = (error, getattr(error, "response", None))
    statuses = (getattr(owner, name, None) for owner in owners for name in ("status_code", "status"))
    return (
        isinstance(error, ConnectionError | TimeoutError | socket.gaierror)
        or any(isinstance(status, int) and (status == 429 or status >= 500) for status in statuses)
        or _is_transient(error.__cause__ or error.__context__, depth + 1)
    )


def _require_none(result: object) -> None:
    if result is not None:
        raise TypeError(
            f"a handler gives its outputs to `out.publish`, and this one returned a {type(result).__name__}"
        )


class AsyncHandlers(_Handlers):
    def __init__(self, stage: str, handler: AnyHandler) -> None:
        super().__init__(stage, handler)
        self._running: dict[int, asyncio.Task[None]] = {}

    def start(self, task: _native.Task) -> None:
        # A handler that never waits then costs no turn of the loop.
        running = asyncio.Task(self._run(task), loop=self._loop, eager_start=True)
        if not running.done():
            self._running[task.id] = running

    def cancel(self, task_id: int) -> None:
        if (running := self._running.pop(task_id, None)) is not None:
            running.cancel(_CANCELLED)

    def close(self) -> None:
        for task_id in list(self._running):
            self.cancel(task_id)

    async def _run(self, task: _native.Task) -> None:
        drop = task.take_drop()
        if drop is None:
            return
        try:
            with self._span(drop, task):
                _require_none(await self._handler(drop, Outputs(task)))
        except BaseException as error:
            if not (isinstance(error, asyncio.CancelledError) and error.args == (_CANCELLED,)):
                self._fail(task, drop, error)
            if isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
        else:
            task.succeed()
        finally:
            self._running.pop(task.id, None)


class ThreadHandlers(_Handlers):
    """A thread cannot be cancelled. One that has timed out runs on, its outputs do not count, and another takes its place."""

    def __init__(self, stage: str, handler: AnyHandler) -> None:
        super().__init__(stage, handler)
        self._threads = 0
        self._queue: queue.SimpleQueue[_native.Task | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._queued: set[int] = set()
        self._running: set[int] = set()
        self._context = contextvars.copy_context()

    def start(self, task: _native.Task) -> None:
        with self._lock:
            self._queued.add(task.id)
            needs_thread = self._threads < len(self._queued) + len(self._running)
            self._threads += needs_thread
        self._queue.put(task)
        if needs_thread:
            threading.Thread(target=self._work, name=f"stage-{self._stage}", daemon=True).start()

    def cancel(self, task_id: int) -> None:
        with self._lock:
            self._queued.discard(task_id)
            if task_id in self._running:
                self._running.remove(task_id)
                self._threads -= 1

    def close(self) -> None:
        with self._lock:
            self._queued.clear()
            for _ in range(self._threads):
                self._queue.put(None)

    def _work(self) -> None:
        while (task := self._queue.get()) is not None:
            with self._lock:
                if task.id not in self._queued:
                    continue
                self._queued.remove(task.id)
                self._running.add(task.id)
            self._context.copy().run(self._run, task)
            with self._lock:
                if task.id not in self._running:
                    return
                self._running.remove(task.id)

    def _run(self, task: _native.Task) -> None:
        drop = task.take_drop()
        if drop is None:
            return
        try:
            with self._span(drop, task):
                result = self._handler(drop, Outputs(task))
                # Such as from a lambda around a coroutine function.
                if result is not None and inspect.isawaitable(result):
                    result = asyncio.run_coroutine_threadsafe(_awaited(result), self._loop).result()
                _require_none(result)
        except BaseException as error:  # noqa: BLE001 - whatever a handler raises fails its attempt
            self._fail(task, drop, error)
        else:
            task.succeed()


async def _awaited(result: Awaitable[object]) -> object:
    return await result


def handlers_for(stage: str, handler: AnyHandler) -> AsyncHandlers | ThreadHandlers:
    is_async = inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)
    return AsyncHandlers(stage, handler) if is_async else ThreadHandlers(stage, handler)
