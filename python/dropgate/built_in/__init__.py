"""Dropgate's own contracts, and the reader of a run's ending."""

from dataclasses import dataclass

from ..model import shape_of
from .contracts import DoorRefusal, DoorReturn, Ending, Report, RunStamp, RunStarted

__all__ = ["DoorRefusal", "DoorReturn", "Ending", "Report", "Return", "RunStamp", "RunStarted", "read_return"]


@dataclass(frozen=True)
class Return:
    body: DoorReturn
    stamp: RunStamp


def read_return(text: str | bytes, *, door: str) -> Return:
    """The `door_return` in result.json, or on the last line of a run's output.

    Raises `RefusedError` if there is none, or if it is another door's.
    """
    raw = text.encode(errors="replace") if isinstance(text, str) else text
    return Return(*shape_of(DoorReturn).read_return(raw, door))
