"""A program's project, and who is publishing."""

import os
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from . import _native

Path = str | os.PathLike[str]


class _InheritedId(str):
    """The id of `dropgate run`, as one `Run` took it. The scope goes wherever the id is passed, as a new id would."""

    key_scope: str


def _default_run_id() -> str:
    unique = str(uuid.uuid4())
    inherited = _InheritedId(os.environ.get("DROPGATE_RUN_ID", ""))
    if not inherited:
        return unique
    inherited.key_scope = unique
    return inherited


@dataclass(frozen=True)
class Run:
    """The agent and run that publish. It fills the stamp of each drop."""

    agent: str
    run_id: str = field(default_factory=_default_run_id)
    """Idempotency keys count within one run, so a process that resumes a run needs its id.

    Unless it is given, it is that of `dropgate run` or a new one, and either way the keys count for this `Run` alone.
    """
    attempt: int | None = field(default_factory=lambda: int(os.environ.get("DROPGATE_ATTEMPT") or 0) or None)
    stamp: Mapping[str, Any] = field(default_factory=dict)
    """The stamp's other fields, in the JSON form."""

    def __post_init__(self) -> None:
        require_text(agent=self.agent, run_id=self.run_id)

    @property
    def _key_scope(self) -> str | None:
        return self.run_id.key_scope if isinstance(self.run_id, _InheritedId) else None

    @classmethod
    def from_env(cls) -> Self | None:
        """The run, agent included, that `dropgate run` has started this program in.

        Its idempotency keys count across all processes and attempts of that run.
        """
        run_id = os.environ.get("DROPGATE_RUN_ID")
        return cls(os.environ.get("DROPGATE_AGENT", ""), run_id) if run_id else None


def require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} needs to be a str, not a {type(value).__name__}")


class Client:
    """The config and the contracts. Doors that are opened on one client share their Kafka clients.

    Without arguments it reads `dropgate.toml` in the current folder, and uses a `dropgate dev` that runs there.
    `brokers`, or `DROPGATE_BROKERS`, is all that a program without a contracts folder needs.
    """

    def __init__(
        self, config: Path | None = None, *, brokers: str | None = None, contracts: Path | None = None
    ) -> None:
        self._native = pipeline_clients[-1] if pipeline_clients else _native.Client(config, brokers, contracts)


pipeline_clients: list[_native.Client] = []
"""While a test's pipeline runs, every new client is the pipeline's."""

os.register_at_fork(after_in_child=pipeline_clients.clear)

_defaults: weakref.WeakValueDictionary[tuple[int, str, str], Client] = weakref.WeakValueDictionary()


def or_default(client: Client | None) -> Client:
    if client is not None or pipeline_clients:
        return client or Client()
    fresh = Client()
    # A `dropgate dev` that was restarted has other brokers.
    return _defaults.setdefault((os.getpid(), os.getcwd(), fresh._native.brokers), fresh)
