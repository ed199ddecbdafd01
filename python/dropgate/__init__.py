"""The stages, typed door and reader of Dropgate, a contract gate for Kafka. `dropgate.aio` has the door and the reader for asyncio."""

from .client import Client, Run
from .door import Asker, Door, Question, Receipt
from .model import Contract
from .outcomes import (
    Accepted,
    Ancestry,
    Answered,
    Cancelled,
    Drop,
    DropgateError,
    NotConfirmedError,
    Outcome,
    Pending,
    Place,
    Refused,
    RefusedError,
    RetryLater,
    StageCounts,
    TimedOut,
    Unavailable,
    Undecodable,
    Unknown,
    Violation,
)
from .outputs import Outputs
from .reader import Reader
from .stage import Stage, run_stages

__all__ = [
    "Accepted",
    "Ancestry",
    "Answered",
    "Asker",
    "Cancelled",
    "Client",
    "Contract",
    "Door",
    "Drop",
    "DropgateError",
    "NotConfirmedError",
    "Outcome",
    "Outputs",
    "Pending",
    "Place",
    "Question",
    "Reader",
    "Receipt",
    "Refused",
    "RefusedError",
    "RetryLater",
    "Run",
    "Stage",
    "StageCounts",
    "TimedOut",
    "Unavailable",
    "Undecodable",
    "Unknown",
    "Violation",
    "run_stages",
]
