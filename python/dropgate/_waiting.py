"""Long waits as short ones, between which Python handles its signals."""

import math
import time
from collections.abc import Callable, Iterator

DEFAULT_WAIT = 30.0
SLICE = 0.05


def slices(timeout: float | None) -> Iterator[float]:
    """The lengths of the short waits: at least one, and none past `timeout`. `None` means for ever."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > SLICE:
        yield SLICE
    yield max(left, 0.0)


def until(step: Callable[[float], bool], timeout: float | None) -> bool:
    """Calls `step` with each short wait until it is true. False if `timeout` passes first."""
    return step(0.0) or any(step(seconds) for seconds in slices(timeout))
