"""Closes doors and readers however the process ends, so that no published drop stays behind in memory."""

import logging
import multiprocessing.util
import os
import signal
import threading
import weakref
from collections.abc import Callable
from types import FrameType

from . import _native
from .outcomes import DropgateError

log = logging.getLogger("dropgate")

_open: set[Closer] = set()
_guarded_process: int | None = None


class Closer:
    """A hook that calls `close` when `owner` is collected or the process ends, unless it has been dismissed."""

    def __init__(self, owner: object, close: Callable[[], None], flush: Callable[[], None] | None = None) -> None:
        self._close = close
        self.flush = flush
        self._finalizer = weakref.finalize(owner, self.run)
        _open.add(self)
        _guard_process()

    def dismiss(self) -> None:
        self._finalizer.detach()
        _open.discard(self)

    def run(self) -> None:
        try:
            self._close()
        except DropgateError as error:
            log.error("%s", error)
        self.dismiss()


def flush_all() -> None:
    for closer in list(_open):
        if closer.flush:
            closer.flush()


def _close_all() -> None:
    # Doors first, since SIGKILL may follow: a reader that is cut short only repeats an item.
    for closer in sorted(_open, key=lambda closer: closer.flush is None):
        closer.run()


def _on_sigterm(number: int, _frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_DFL)
    try:
        _close_all()
    finally:
        signal.raise_signal(number)
        # The first process of a container survives that.
        os._exit(128 + number)


def is_default_sigterm() -> bool:
    """Whether the program has no handler of its own for SIGTERM."""
    return signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_sigterm)


def _catch_sigterm() -> None:
    """Installs the handler, unless the program has its own. Such a program exits normally, which closes everything."""
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def _guard_process() -> None:
    global _guarded_process
    _catch_sigterm()
    if _guarded_process != os.getpid():
        _guarded_process = os.getpid()
        # Unlike `atexit`, this also runs at the end of a multiprocessing worker.
        multiprocessing.util.Finalize(None, _close_all, exitpriority=100)


def _after_fork() -> None:
    _native.after_fork()
    for closer in list(_open):
        closer.dismiss()


os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork, after_in_child=_after_fork)
# Only the main thread may do this, and the first door may open on another.
_catch_sigterm()
