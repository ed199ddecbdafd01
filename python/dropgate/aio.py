"""The door, the asker and the reader for asyncio. Each opens in `async with`, and none blocks the loop."""

import asyncio
import contextlib
import functools
import itertools
import weakref
from collections.abc import AsyncIterator, Callable
from types import TracebackType
from typing import Any, Self

from . import _native, door, reader
from ._waiting import DEFAULT_WAIT, SLICE, slices
from .client import Client, Run
from .model import Generated, Request
from .outcomes import Accepted, Answered, Cancelled, Drop, DropgateError, Outcome, Refused, TimedOut, Undecodable

__all__ = ["Asker", "Door", "Question", "Reader", "Receipt"]


class _Dispatcher:
    """The reader of one loop's wakeup socket. It resumes the tasks whose handles have changed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._socket = _native.WakeupSocket()
        self._waiter_ids = itertools.count()
        self._waiters: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self._socket, self._dispatch)

    def _dispatch(self) -> None:
        for waiter_id in self._socket.take_woken():
            waiter = self._waiters.get(waiter_id)
            if waiter is not None and not waiter.done():
                waiter.set_result(None)

    async def wait_until_ended(self, handle: _native.Handle | _native.Stage) -> None:
        waiter_id = next(self._waiter_ids)
        try:
            while not handle.poll(self._socket, waiter_id):
                self._waiters[waiter_id] = asyncio.get_running_loop().create_future()
                await self._waiters[waiter_id]
        finally:
            self._waiters.pop(waiter_id, None)


_dispatchers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Dispatcher] = weakref.WeakKeyDictionary()


async def wait_until_ended(handle: _native.Handle | _native.Stage) -> None:
    """Waits for a handle's result, or for a stage's next events."""
    loop = asyncio.get_running_loop()
    if loop not in _dispatchers:
        _dispatchers[loop] = _Dispatcher(loop)
    await _dispatchers[loop].wait_until_ended(handle)


async def _result(handle: _native.Handle, timeout: float | None) -> Any:
    if not handle.wait(0.0):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await wait_until_ended(handle)
    return handle.result()


class Receipt(door.Handle):
    __slots__ = ()

    async def wait(self, timeout: float | None = DEFAULT_WAIT) -> Outcome:
        """If the task is cancelled, the receipt can still be waited on."""
        outcome: Outcome = await _result(self._handle, timeout)
        return outcome

    async def confirm(self, timeout: float | None = DEFAULT_WAIT) -> Accepted:
        """See `dropgate.Receipt.confirm`."""
        return self._require_accepted(await self.wait(timeout))


class Question[R, RS](door.Handle):
    __slots__ = ()

    async def wait(self, timeout: float | None = DEFAULT_WAIT) -> Answered[R, RS] | Refused | TimedOut | Cancelled:
        ending: Answered[R, RS] | Refused | TimedOut | Cancelled = await _result(self._handle, timeout)
        return ending


class _AsyncWrapper[Blocking: door.Publisher | reader.Reader[Any, Any]]:
    """A wrapper that opens and closes a blocking door, asker or reader on a thread."""

    def __init__(self, open_blocking: Callable[[], Blocking]) -> None:
        self._open_blocking = open_blocking
        self._opened: Blocking | None = None

    @property
    def _blocking(self) -> Blocking:
        if self._opened is None:
            raise DropgateError(f"open the {type(self).__name__} first, with `async with`")
        return self._opened

    async def __aenter__(self) -> Self:
        self._opened = await asyncio.to_thread(self._open_blocking)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self._blocking.__exit__, kind, error, trace)


class _Publisher(_AsyncWrapper[door.Publisher]):
    async def _await_queued(self, handle: _native.Handle) -> _native.Handle:
        while not (handle.was_queued_at_once or handle.advance(0.0)):
            await asyncio.sleep(SLICE / 10)
        return handle

    async def flush(self, timeout: float | None = DEFAULT_WAIT) -> None:
        await asyncio.to_thread(self._blocking.flush, timeout)


class Door[B, S](_Publisher):
    """See `dropgate.Door`."""

    def __init__(
        self, contract: Generated[B, S], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(functools.partial(door.Door, contract, run, client=client, route=route))

    async def publish(
        self,
        body: B,
        *,
        idempotency_key: str | None = None,
        key: str | bytes | None = None,
        stamp: S | None = None,
        caused_by: Drop[Any, Any] | None = None,
    ) -> Receipt:
        return Receipt(await self._await_queued(self._blocking._send(body, stamp, key, idempotency_key, caused_by)))


class Asker[B, R, RS](_Publisher):
    """See `dropgate.Asker`."""

    def __init__(
        self, contract: Request[B, Any, R, RS], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(functools.partial(door.Asker, contract, run, client=client, route=route))

    async def ask(self, request: B) -> Question[R, RS]:
        return Question(await self._await_queued(self._blocking._send(request)))


class Reader[B, S](_AsyncWrapper[reader.Reader[B, S]]):
    """See `dropgate.Reader`."""

    def __init__(
        self, contract: Generated[B, S], name: str, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(functools.partial(reader.Reader, contract, name, client=client, route=route))

    async def next(self, timeout: float | None = None) -> Drop[B, S] | Undecodable | None:
        """If the task is cancelled, no item is lost: only `finish` moves on."""
        blocking = self._blocking
        item = blocking._claim(asyncio.current_task())
        if item is None:
            for seconds in slices(timeout):
                try:
                    item = await asyncio.to_thread(blocking._step, seconds)
                except asyncio.CancelledError:
                    blocking._hand_out(None)
                    raise
                if item is not None or blocking._is_closed:
                    break
        return blocking._hand_out(item)

    def finish(self) -> None:
        self._blocking.finish()

    async def reject(self, reason: str) -> None:
        await asyncio.to_thread(self._blocking.reject, reason)

    async def items(self, idle: float | None = None) -> AsyncIterator[Drop[B, S] | Undecodable]:
        while (item := await self.next(idle)) is not None:
            yield item
            self._blocking._finish(item)

    def __aiter__(self) -> AsyncIterator[Drop[B, S] | Undecodable]:
        return self.items()
