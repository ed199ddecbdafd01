"""Publishing and asking."""

import functools
import json
from types import TracebackType
from typing import Any, Self

from . import _native
from ._closing import Closer, log
from ._waiting import DEFAULT_WAIT, until
from .client import Client, Run, or_default, require_text
from .model import Generated, Request, shape_of
from .outcomes import Answered, Cancelled, DropgateError, Outcome, Refused, TimedOut


class Ticket:
    """What receipts and questions have in common."""

    __slots__ = ("_ticket",)

    def __init__(self, ticket: _native.Ticket) -> None:
        self._ticket = ticket

    @property
    def drop_id(self) -> str | None:
        return self._ticket.drop_id

    def cancel(self) -> None:
        """Ends every wait for it, on any thread, as `Cancelled`. It does not call the drop back."""
        self._ticket.cancel()


class Receipt(Ticket):
    """The right to ask what became of a drop. It outlives its door."""

    __slots__ = ()

    def wait(self, timeout: float | None = DEFAULT_WAIT) -> Outcome:
        """Waits at most `timeout` seconds for a final outcome, and gives what is known by then."""
        until(self._ticket.wait, timeout)
        outcome: Outcome = self._ticket.result()
        return outcome


class Question[R, RS](Ticket):
    """A request on its way."""

    __slots__ = ()

    def wait(self, timeout: float | None = DEFAULT_WAIT) -> Answered[R, RS] | Refused | TimedOut | Cancelled:
        until(self._ticket.wait, timeout)
        ending: Answered[R, RS] | Refused | TimedOut | Cancelled = self._ticket.result()
        return ending


def _flush(door: _native.Door, timeout: float | None = DEFAULT_WAIT) -> None:
    flush = door.flush()
    until(flush.wait, timeout)
    flush.finish()


def _close(door: _native.Door) -> None:
    door.shut()
    _flush(door)


def keys(key: str | bytes | None, idempotency_key: str | None) -> tuple[bytes | None, str | None]:
    if idempotency_key is not None:
        require_text(idempotency_key=idempotency_key)
    if key is None or isinstance(key, bytes):
        return key, idempotency_key
    require_text(key=key)
    return key.encode(), idempotency_key


class Entrance:
    """What doors and askers have in common."""

    def __init__(self, contract: object, reply: object, run: Run, client: Client | None, route: str | None) -> None:
        if not isinstance(run, Run):
            raise TypeError(f'needs a Run, such as Run("my-agent"), not a {type(run).__name__}')
        shapes = shape_of(contract), None if reply is None else shape_of(reply)
        self._client = or_default(client)
        self._native = _native.Door(self._client._native.on_route(route), *shapes, run, json.dumps(dict(run.stamp)))
        self._closer = Closer(self, functools.partial(_close, self._native), functools.partial(_flush, self._native))

    def _depart(self, body: object, stamp: object, key: bytes | None, idempotency_key: str | None) -> _native.Ticket:
        ticket = self._native.depart(body, stamp, key, idempotency_key)
        if not ticket.has_left:
            until(ticket.advance, None)
        return ticket

    def flush(self, timeout: float | None = DEFAULT_WAIT) -> None:
        """Waits until every drop so far is staged. Raises for those that may not be, unless they were waited on."""
        _flush(self._native, timeout)

    def close(self) -> None:
        """Takes no more drops, and flushes. The end of the process does this too."""
        try:
            _close(self._native)
        except DropgateError:
            self._closer.dismiss()
            raise
        self._closer.dismiss()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.close()
        except DropgateError as unstaged:
            if error is None:
                raise
            log.error("%s", unstaged)


class Door[B, S](Entrance):
    """Publishes one contract's drops for one run. They are batched: publish many, then wait on their receipts.

    It opens only if the contract's version is admitted. Threads may share it.
    """

    def __init__(
        self, contract: Generated[B, S], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(contract, None, run, client, route)

    def publish(
        self, body: B, *, idempotency_key: str | None = None, key: str | bytes | None = None, stamp: S | None = None
    ) -> Receipt:
        """Stamps, judges and queues a drop. Raises `RefusedError` if the door refuses it.

        Drops of one contract, agent and run with the same `idempotency_key` get the same `drop_id`, so readers see only
        the first. `key` is the Kafka key, in place of the `drop_id`. `stamp` replaces the one that the run would fill,
        `drop_id` included.
        """
        return Receipt(self._depart(body, stamp, *keys(key, idempotency_key)))


class Asker[B, R, RS](Entrance):
    """Publishes requests, and matches each reply by its `request_id`."""

    def __init__(
        self, contract: Request[B, Any, R, RS], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        shape_of(contract)
        if not hasattr(contract, "_reply"):
            raise TypeError(f"the contract of {contract!r} names no `reply`, so it cannot be asked")
        super().__init__(contract, contract._reply(), run, client, route)

    def ask(self, request: B) -> Question[R, RS]:
        """Returns at once, so many questions can be open together."""
        return Question(self._depart(request, None, None, None))
