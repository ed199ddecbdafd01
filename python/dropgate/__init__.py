"""The typed door and reader of Dropgate, a contract gate for Kafka. `dropgate.aio` has them for asyncio."""

from .client import Client, Run
from .door import Asker, Door, Question, Receipt
from .model import Contract
from .outcomes import (
    Accepted,
    Answered,
    Cancelled,
    Drop,
    DropgateError,
    Outcome,
    Pending,
    Place,
    Refused,
    RefusedError,
    TimedOut,
    Unavailable,
    Undecodable,
    Unknown,
    Violation,
)
from .reader import Reader

__all__ = [
    "Accepted",
    "Answered",
    "Asker",
    "Cancelled",
    "Client",
    "Contract",
    "Door",
    "Drop",
    "DropgateError",
    "Outcome",
    "Pending",
    "Place",
    "Question",
    "Reader",
    "Receipt",
    "Refused",
    "RefusedError",
    "Run",
    "TimedOut",
    "Unavailable",
    "Undecodable",
    "Unknown",
    "Violation",
]
