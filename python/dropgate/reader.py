"""Reading the sink."""

import asyncio
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

from . import _native
from ._closing import Closer, log
from ._waiting import slices
from .client import Client, or_default
from .model import Generated, shape_of
from .outcomes import Drop, DropgateError, Undecodable

_PAUSE_AFTER_FAULT = 1.0


_User = threading.Thread | asyncio.Task[Any] | None


def _is_at_work(user: _User) -> bool:
    return user.is_alive() if isinstance(user, threading.Thread) else user is not None and not user.done()


class Reader[B, S]:
    """Reads one contract's drops: every version as its class, each `drop_id` once, in each partition's order.

    Readers of one contract with the same `name` share its drops, and their progress. A new name starts at the
    beginning. While Kafka or the registry is away, it logs why and keeps trying. One thread or task uses it.
    """

    def __init__(
        self, contract: Generated[B, S], name: str, *, client: Client | None = None, route: str | None = None
    ) -> None:
        shape = shape_of(contract)
        self._native = _native.Reader(or_default(client)._native.on_route(route), shape, name)
        self._closer = Closer(self, self._native.close)
        self._resumes_at = 0.0
        self._is_closed = False
        self._claiming = threading.Lock()
        self._holder: _User = None
        self._given: object = None

    def _step(self, seconds: float) -> Drop[B, S] | Undecodable | None:
        if time.monotonic() < self._resumes_at:
            time.sleep(seconds)
            return None
        fetched: tuple[Drop[B, S] | Undecodable | None, str | None] = self._native.next(seconds)
        item, fault = fetched
        if fault is not None:
            log.warning("the reader will try again: %s", fault)
            self._resumes_at = time.monotonic() + _PAUSE_AFTER_FAULT
        return item

    def _claim(self, user: _User) -> Drop[B, S] | Undecodable | None:
        """Gives an item that is at hand. Two users would both get it, and one would finish the other's."""
        with self._claiming:
            holder = self._holder
            if holder not in (None, user) and _is_at_work(holder):
                raise DropgateError("another thread or task is using this reader; open one each, under the same name")
            self._holder, self._given = user, None
        item: Drop[B, S] | Undecodable | None = self._native.next_at_hand()
        return item

    def _give(self, item: Drop[B, S] | Undecodable | None) -> Drop[B, S] | Undecodable | None:
        self._given = item
        if item is None:
            self._holder = None
        return item

    def _finish(self, item: object) -> None:
        # A cancelled task may have fetched an item that nobody has seen, so only one that was given counts.
        if item is not None and item is self._given:
            self._native.finish()
            self._give(None)

    def next(self, timeout: float | None = None) -> Drop[B, S] | Undecodable | None:
        """The first item that is not finished. `None` after `timeout` seconds, or once the reader is closed."""
        item = self._claim(threading.current_thread())
        if item is None:
            for seconds in slices(timeout):
                if self._is_closed or (item := self._step(seconds)) is not None:
                    break
        return self._give(item)

    def finish(self) -> None:
        """Says that the last item is done with. Only what is finished is ever committed."""
        self._finish(self._given)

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
