"""Publishing and asking."""

import functools
import json
from types import TracebackType
from typing import Any, Self

from . import _native
from ._closing import Closer, log
from ._tracing import current_traceparent
from ._waiting import DEFAULT_WAIT, until
from .client import Client, Run, or_default, require_text
from .model import Generated, Request, shape_of, shape_of_body
from .outcomes import Accepted, Answered, Cancelled, Drop, DropgateError, NotConfirmedError, Outcome, Refused, TimedOut


class Handle:
    """The base of receipts and questions."""

    __slots__ = ("_handle",)

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    @property
    def drop_id(self) -> str | None:
        return self._handle.drop_id

    def cancel(self) -> None:
        """Ends every wait for it, on any thread, as `Cancelled`. The drop may still arrive."""
        self._handle.cancel()

    def _require_accepted(self, outcome: Outcome) -> Accepted:
        match outcome:
            case Accepted():
                return outcome
            case Refused():
                raise self._handle.refusal()
            case _:
                raise NotConfirmedError(outcome)


class Receipt(Handle):
    """A handle on the outcome of one drop. It outlives its door."""

    __slots__ = ()

    def wait(self, timeout: float | None = DEFAULT_WAIT) -> Outcome:
        """Waits at most `timeout` seconds for a final outcome, and gives what is known by then."""
        until(self._handle.wait, timeout)
        outcome: Outcome = self._handle.result()
        return outcome

    def confirm(self, timeout: float | None = DEFAULT_WAIT) -> Accepted:
        """The same, but raises unless the drop is accepted.

        The gate's refusal is a `RefusedError`, as the door's is. Any other outcome is a `NotConfirmedError`.
        """
        return self._require_accepted(self.wait(timeout))


class Question[R, RS](Handle):
    """A handle on the reply to one request."""

    __slots__ = ()

    def wait(self, timeout: float | None = DEFAULT_WAIT) -> Answered[R, RS] | Refused | TimedOut | Cancelled:
        until(self._handle.wait, timeout)
        ending: Answered[R, RS] | Refused | TimedOut | Cancelled = self._handle.result()
        return ending


def _flush(door: _native.Door, timeout: float | None = DEFAULT_WAIT) -> None:
    flush = door.flush()
    until(flush.wait, timeout)
    flush.finish()


def _close(door: _native.Door) -> None:
    door.mark_closed()
    _flush(door)


def key_bytes(key: str | bytes | None) -> bytes | None:
    """The Kafka key as bytes. Raises `TypeError` for a key of another type."""
    if key is None or isinstance(key, bytes):
        return key
    require_text(key=key)
    return key.encode()


def _await_queued(handle: _native.Handle) -> _native.Handle:
    if not handle.was_queued_at_once:
        until(handle.advance, None)
    return handle


class Publisher:
    """The base of doors and askers."""

    def __init__(self, contract: object, reply: object, run: Run, client: Client | None, route: str | None) -> None:
        if not isinstance(run, Run):
            raise TypeError(f'needs a Run, such as Run("my-agent"), not a {type(run).__name__}')
        shape = shape_of(contract)
        reply_shape = None if reply is None else shape_of(reply)
        self._client = or_default(client)
        routed = self._client._native.on_route(route)
        self._native = _native.Door(routed, shape, reply_shape, run, json.dumps(dict(run.stamp)))
        self._closer = Closer(self, functools.partial(_close, self._native), functools.partial(_flush, self._native))

    def _send(
        self,
        body: object,
        stamp: object = None,
        key: str | bytes | None = None,
        idempotency_key: str | None = None,
        caused_by: Drop[Any, Any] | None = None,
    ) -> _native.Handle:
        if idempotency_key is not None:
            require_text(idempotency_key=idempotency_key)
        cause = None
        if caused_by is not None:
            if not isinstance(caused_by, Drop):
                raise TypeError(f"caused_by needs a Drop that was read, not a {type(caused_by).__name__}")
            cause = (shape_of_body(caused_by.body), caused_by.stamp, caused_by.place)
        return self._native.publish(body, stamp, key_bytes(key), idempotency_key, cause, current_traceparent())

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


class Door[B, S](Publisher):
    """A publisher of one contract's drops, for one run. Drops are batched: publish many, then wait on their receipts.

    It opens only if the contract's version is admitted. Threads may share it.
    """

    def __init__(
        self, contract: Generated[B, S], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        super().__init__(contract, None, run, client, route)

    def publish(
        self,
        body: B,
        *,
        idempotency_key: str | None = None,
        key: str | bytes | None = None,
        stamp: S | None = None,
        caused_by: Drop[Any, Any] | None = None,
    ) -> Receipt:
        """Stamps, judges and queues a drop. Raises `RefusedError` if the door refuses it.

        Drops of one contract, agent and run with the same `idempotency_key` get the same `drop_id`, and the gate
        forwards one. A repeat with the same body is accepted as a `duplicate`; one with another body is refused as
        `key_reused`. `key` is the Kafka key, in place of the `drop_id`. `stamp` replaces the one that the run would
        fill, and its `drop_id` acts as an idempotency key. A drop that is `caused_by` another names it as its parent,
        and inherits its Kafka key, run and other stamp fields.
        """
        return Receipt(_await_queued(self._send(body, stamp, key, idempotency_key, caused_by)))


class Asker[B, R, RS](Publisher):
    """A publisher of requests, which matches each reply by its `request_id`."""

    def __init__(
        self, contract: Request[B, Any, R, RS], run: Run, *, client: Client | None = None, route: str | None = None
    ) -> None:
        shape_of(contract)
        if not hasattr(contract, "_reply"):
            raise TypeError(f"the contract of {contract!r} names no `reply`, so it cannot be asked")
        super().__init__(contract, contract._reply(), run, client, route)

    def ask(self, request: B) -> Question[R, RS]:
        """Publishes a request. It does not wait for the reply, so many questions can be open together."""
        return Question(_await_queued(self._send(request)))
