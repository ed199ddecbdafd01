import sys

import pytest
from harness import ROOT, run

WORKSPACE = "[workspace.dependencies]\nrdkafka = '1'\nqueue = { package = 'rskafka' }\n"


@pytest.mark.parametrize(
    ("file", "text", "fails"),
    [
        ("bus/Cargo.toml", "[dependencies]\nrdkafka.workspace = true", False),
        ("gate/Cargo.toml", "[dev-dependencies]\nrdkafka.workspace = true", False),
        ("gate/Cargo.toml", "[dependencies]\nrdkafka.workspace = true", True),
        ("gate/Cargo.toml", "[target.'cfg(unix)'.dependencies]\nqueue.workspace = true", True),
        ("bus/lib.rs", "pub use rdkafka::producer;", True),
        ("python/door.py", "from confluent_kafka import Producer", True),
        ("schemas/door.ts", 'import { Kafka } from "kafkajs";', True),
    ],
)
def test_the_lint_finds_a_producer_outside_bus(tmp_path, file, text, fails):
    (tmp_path / "Cargo.toml").write_text(WORKSPACE)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(text)
    ran = run(sys.executable, ROOT / "scripts" / "check_producers.py", tmp_path)
    assert (ran.returncode, ran.stderr.startswith(file)) == (int(fails), fails)
