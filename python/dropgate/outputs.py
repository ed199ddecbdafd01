"""What a stage's handler publishes with."""

from . import _native
from ._tracing import current_traceparent
from .door import key_bytes
from .model import Contract, shape_of_body
from .outcomes import Violation


class Outputs:
    """The outputs of one run of a handler. They are published together if it returns, and otherwise not at all."""

    __slots__ = ("_task",)

    def __init__(self, task: _native.Task) -> None:
        self._task = task

    def publish(self, body: Contract, *, key: str | bytes | None = None, route: str | None = None) -> None:
        """Stamps and judges an output, without waiting. Raises `RefusedError` if it is wrong.

        It inherits the input's run and other stamp fields, and its Kafka key unless `key` is given.
        """
        self._task.publish(shape_of_body(body), body, key_bytes(key), route, current_traceparent())

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self._task.attempt

    @property
    def violations(self) -> tuple[Violation, ...]:
        """What was wrong with the output that failed the last attempt. It is empty after any other failure."""
        return self._task.violations
