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
from .outcomes import Answered, Cancelled, Drop, DropgateError, Outcome, Refused, TimedOut, Undecodable


class _Porter:
    """Hears one loop's bell, and wakes the tasks that it rang for."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bell = _native.Bell()
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self._bell, self._answer)

    def _answer(self) -> None:
        for number in self._bell.rung():
            if (news := self._waiting.get(number)) and not news.done():
                news.set_result(None)

    async def until_ended(self, ticket: _native.Ticket) -> None:
        number = next(self._numbers)
        try:
            while not ticket.watch(self._bell, number):
                self._waiting[number] = asyncio.get_running_loop().create_future()
                await self._waiting[number]
        finally:
            self._waiting.pop(number, None)


_porters: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Porter] = weakref.WeakKeyDictionary()


async def _result(ticket: _native.Ticket, timeout: float | None) -> Any:
    if not ticket.wait(0.0):
        loop = asyncio.get_running_loop()
        if loop not in _porters:
            _porters[loop] = _Porter(loop)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await _porters[loop].until_ended(ticket)
    return ticket.result()


class Receipt(door.Ticket):
    __slots__ = ()

    async def wait(self, timeout: float | None = DEFAULT_WAIT) -> Outcome:
        """If the task is cancelled, the receipt can still be waited on."""
        outcome: Outcome = await _result(self._ticket, timeout)
        return outcome


class Question[R, RS](door.Ticket):
    __slots__ = ()

    async def wait(self, timeout: float | None = DEFAULT_WAIT) -> Answered[R, RS] | Refused | TimedOut | Cancelled:
        ending: Answered[R, RS] | Refused | TimedOut | Cancelled = await _result(self._ticket, timeout)
        return ending


class _Twin[Blocking: door.Entrance | reader.Reader[Any, Any]]:
    """Opens and closes its blocking twin on a thread."""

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


class _Entrance(_Twin[door.Entrance]):
    async def _depart(self, body: object, stamp: object, key: bytes | None, idempotency: str | None) -> _native.Ticket:
        ticket = self._blocking._native.depart(body, stamp, key, idempotency)
        while not (ticket.has_left or ticket.advance(0.0)):
            await asyncio.sleep(SLICE / 10)
        return ticket

    async def flush(self, timeout: float | None = DEFAULT_WAIT) -> None:
        await asyncio.to_thread(self._blocking.flush, timeout)


class Door[B, S](_Entrance):
    """See `dropgate.Door`."""

    def __init__(
        self, contract: Generated[B, S], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(functools.partial(door.Door, contract, run, client=client, route=route))

    async def publish(
        self, body: B, *, idempotency_key: str | None = None, key: str | bytes | None = None, stamp: S | None = None
    ) -> Receipt:
        return Receipt(await self._depart(body, stamp, *door.keys(key, idempotency_key)))


class Asker[B, R, RS](_Entrance):
    """See `dropgate.Asker`."""

    def __init__(
        self, contract: Request[B, Any, R, RS], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(functools.partial(door.Asker, contract, run, client=client, route=route))

    async def ask(self, request: B) -> Question[R, RS]:
        return Question(await self._depart(request, None, None, None))


class Reader[B, S](_Twin[reader.Reader[B, S]]):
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
                    blocking._give(None)
                    raise
                if item is not None or blocking._is_closed:
                    break
        return blocking._give(item)

    def finish(self) -> None:
        self._blocking.finish()

    async def items(self, idle: float | None = None) -> AsyncIterator[Drop[B, S] | Undecodable]:
        while (item := await self.next(idle)) is not None:
            yield item
            self._blocking._finish(item)

    def __aiter__(self) -> AsyncIterator[Drop[B, S] | Undecodable]:
        return self.items()
