"""Reading the sink."""

import asyncio
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

from . import _native
from ._closing import Closer, log
from ._waiting import slices
from .client import Client, or_default, require_text
from .model import Generated, shape_of
from .outcomes import Drop, DropgateError, Undecodable

_PAUSE_AFTER_FAULT = 1.0


_Owner = threading.Thread | asyncio.Task[Any] | None


def _is_running(caller: _Owner) -> bool:
    return caller.is_alive() if isinstance(caller, threading.Thread) else caller is not None and not caller.done()


class Reader[B, S]:
    """A reader of one contract's drops: every version as its class, each `drop_id` once, in each partition's order.

    Readers of one contract with the same `name` share its drops, and their progress. A new name starts at the
    beginning. While Kafka or the registry is away, it logs why and keeps trying. One thread or task uses it.
    """

    def __init__(
        self, contract: Generated[B, S], name: str, *, client: Client | None = None, route: str | None = None
    ) -> None:
        shape = shape_of(contract)
        self._native = _native.Reader(or_default(client)._native.on_route(route), shape, name)
        self._closer = Closer(self, self._native.close)
        self._paused_until = 0.0
        self._is_closed = False
        self._owner_lock = threading.Lock()
        self._owner: _Owner = None
        self._handed_out: object = None

    def _step(self, seconds: float) -> Drop[B, S] | Undecodable | None:
        if time.monotonic() < self._paused_until:
            time.sleep(seconds)
            return None
        fetched: tuple[Drop[B, S] | Undecodable | None, str | None] = self._native.next(seconds)
        item, fault = fetched
        if fault is not None:
            log.warning("the reader will try again: %s", fault)
            self._paused_until = time.monotonic() + _PAUSE_AFTER_FAULT
        return item

    def _claim(self, caller: _Owner) -> Drop[B, S] | Undecodable | None:
        """Makes `caller` the owner, and gives an item that is fetched already.

        Without an owner, two callers would get the same item, and one would finish the other's.
        """
        with self._owner_lock:
            owner = self._owner
            if owner not in (None, caller) and _is_running(owner):
                raise DropgateError("another thread or task is using this reader; open one each, under the same name")
            self._owner = caller
            self._handed_out = None
        item: Drop[B, S] | Undecodable | None = self._native.try_next()
        return item

    def _hand_out(self, item: Drop[B, S] | Undecodable | None) -> Drop[B, S] | Undecodable | None:
        self._handed_out = item
        if item is None:
            self._owner = None
        return item

    def _finish(self, item: object) -> None:
        # A cancelled task may have fetched an item that nobody has seen, so only one that was given counts.
        if item is not None and item is self._handed_out:
            self._native.finish()
            self._hand_out(None)

    def next(self, timeout: float | None = None) -> Drop[B, S] | Undecodable | None:
        """The first item that is not finished. `None` after `timeout` seconds, or once the reader is closed."""
        item = self._claim(threading.current_thread())
        if item is None:
            for seconds in slices(timeout):
                if self._is_closed or (item := self._step(seconds)) is not None:
                    break
        return self._hand_out(item)

    def finish(self) -> None:
        """Marks the last item as handled. Only what is finished is ever committed."""
        self._finish(self._handed_out)

    def reject(self, reason: str) -> None:
        """Makes a dead letter of the last item, and finishes it. A replay of the letter gives it to this reader again.

        `reason` is masked like a sensitive field. If this raises, the item is still unfinished.
        """
        require_text(reason=reason)
        if self._handed_out is not None:
            try:
                self._native.reject(reason)
            finally:
                self._hand_out(None)

    def items(self, idle: float | None = None) -> Iterator[Drop[B, S] | Undecodable]:
        """Ends after `idle` seconds without an item.

        An item is finished when the loop comes round for the next, so after an exception or a `break` it comes again.
        """
        while (item := self.next(idle)) is not None:
            yield item
            self._finish(item)

    def __iter__(self) -> Iterator[Drop[B, S] | Undecodable]:
        return self.items()

    def close(self) -> None:
        """Commits what was finished, and leaves the group. The end of the process does this too."""
        self._is_closed = True
        self._closer.dismiss()
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
