"""The outcomes of drops, the endings of questions, the items of readers, and the errors.

Each outcome has `retry_safe`: whether publishing the same drop again can help, and cannot put it before a reader twice.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Violation:
    code: str
    path: str
    """A JSON Pointer into the drop."""
    message: str
    rule: str | None
    fields: tuple[str, ...] = ()
    """For a rule, the JSON Pointers of the fields that it read."""

    def __str__(self) -> str:
        rule = f" ({self.rule})" if self.rule else ""
        places = ", ".join(self.fields) or self.path
        return f"{self.code}{rule}{f' at {places}' if places else ''}: {self.message}"


@dataclass(frozen=True, slots=True)
class Accepted:
    """The drop is in the sink."""

    origin: str
    warnings: tuple[str, ...]
    """The warn-mode rules that it broke."""
    drop_id: str | None
    retry_safe: bool
    duplicate: bool = False
    """True if the gate had accepted this drop before, as `origin`, and has not forwarded it again."""


@dataclass(frozen=True, slots=True)
class Refused:
    """The drop is wrong. If the door refused it, it never left; if the gate did, it is the dead letter `origin`."""

    violations: tuple[Violation, ...]
    by: Literal["door", "gate"]
    origin: str | None
    drop_id: str | None
    retry_safe: bool


@dataclass(frozen=True, slots=True)
class Pending:
    """The drop is staged, with no verdict yet. Waiting again may bring one."""

    origin: str
    drop_id: str | None
    retry_safe: bool


@dataclass(frozen=True, slots=True)
class Unavailable:
    """The drop is surely not staged."""

    cause: str
    drop_id: str | None
    retry_safe: bool


@dataclass(frozen=True, slots=True)
class Unknown:
    """The broker has not answered, so the drop may or may not be staged."""

    cause: str
    drop_id: str | None
    retry_safe: bool


@dataclass(frozen=True, slots=True)
class Cancelled:
    """The wait was cancelled. The drop may still arrive."""

    drop_id: str | None
    retry_safe: bool


Outcome = Accepted | Refused | Pending | Unavailable | Unknown | Cancelled


@dataclass(frozen=True, slots=True)
class Ancestry:
    """The chain of drops that led to one."""

    parent: str | None = None
    """The origin of the drop that it was made from."""
    root: str | None = None
    """The origin at which the chain began. `None` if that is the drop's own."""
    depth: int = 0
    """The number of its ancestors."""
    is_key_sensitive: bool = False
    """Whether its Kafka key comes from an ancestor whose key is masked."""


@dataclass(frozen=True, slots=True)
class Place:
    """A record's position in the sink, and the metadata that came with it."""

    partition: int
    offset: int
    origin: str | None
    key: bytes | None
    version: int | None
    """The version that it was written in, if the reader's folder has that."""
    warnings: tuple[str, ...]
    mended_by: tuple[str, ...] = ()
    """The operators who have changed it since its agent sent it, the latest last."""
    traceparent: str | None = None
    """The W3C trace context that its producer was in."""
    ancestry: Ancestry = Ancestry()


@dataclass(frozen=True, slots=True)
class Drop[B, S]:
    body: B
    stamp: S
    place: Place


@dataclass(frozen=True, slots=True)
class Undecodable:
    """A record that may be of the reader's contract, and that cannot be read as its class."""

    reason: str
    place: Place


@dataclass(frozen=True, slots=True)
class Answered[B, S]:
    reply: Drop[B, S]


@dataclass(frozen=True, slots=True)
class TimedOut:
    """No reply has come. Unless the request is `Unavailable`, waiting again may bring one."""

    request: Outcome


@dataclass(frozen=True, slots=True)
class StageCounts:
    """What one run of a stage has done."""

    done: int
    failures: int
    """The number of attempts that have failed."""
    set_aside: int


class RetryLater(Exception):
    """A handler's request to run again after so many seconds. It uses no attempt."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = float(seconds)


class DropgateError(Exception):
    """A fault of the setup or the system. It never counts against a drop."""


class NotConfirmedError(DropgateError):
    """A drop is neither accepted nor refused so far. `outcome.retry_safe` tells whether to publish it again."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


class RefusedError(ValueError):
    """A drop is wrong. The text lists the violations, and can be handed back to the model that wrote it."""

    def __init__(self, text: str, outcome: Refused) -> None:
        super().__init__(text, outcome)
        self.outcome = outcome
        self.violations = outcome.violations

    def __str__(self) -> str:
        return str(self.args[0])
