"""Fails if shipped code outside `bus` could construct a Kafka producer, and so write around the door.

Rust can construct only what it depends on, so the manifests decide. For other languages the imports do.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NOT_SHIPPED = {"target", "tests", "testkit", "bench", "fuzz", "scripts", "node_modules"}
CLIENT = re.compile(r"kafka|redpanda", re.IGNORECASE)
WAYS_IN = {
    ".py": re.compile(r"^\s*(?:from|import)\s.*kafka", re.IGNORECASE),
    ".ts": re.compile(r"""(?:from|import|require)\s*\(?["'][^"']*kafka""", re.IGNORECASE),
    # `bus` handing the client library on, or a crate declaring its C functions by itself.
    ".rs": re.compile(r"\bpub\s+(?:use|extern\s+crate)\s+rdkafka|\bfn\s+rd_kafka_"),
}


def shipped_files(root: Path) -> Iterator[Path]:
    for entry in sorted(root.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.name not in NOT_SHIPPED and not entry.name.startswith("."):
            yield from shipped_files(entry)


def dependencies(manifest: dict[str, Any], shared: dict[str, Any]) -> Iterator[str]:
    for table in [manifest, *manifest.get("target", {}).values()]:
        for name, spec in table.get("dependencies", {}).items():
            renamed = [own["package"] for own in (spec, shared.get(name)) if isinstance(own, dict) and "package" in own]
            yield from [name, *renamed]


def findings(root: Path) -> Iterator[str]:
    shared = tomllib.loads((root / "Cargo.toml").read_text())["workspace"]["dependencies"]
    for path in shipped_files(root):
        name = path.relative_to(root).as_posix()
        if path.name == "Cargo.toml" and name != "bus/Cargo.toml":
            clients = filter(CLIENT.search, dependencies(tomllib.loads(path.read_text()), shared))
            yield from (f"{name}: depends on {client}" for client in clients)
        elif way_in := WAYS_IN.get(path.suffix):
            lines = enumerate(path.read_text().splitlines(), 1)
            yield from (f"{name}:{number}: {line.strip()}" for number, line in lines if way_in.search(line))


if found := list(findings(Path(sys.argv[1]))):
    sys.exit("\n".join([*found, "Only `bus` may construct a Kafka producer. Publish through the door instead."]))
