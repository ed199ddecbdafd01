import sys

import pytest
from harness import BROKERS, GENERATED, REFERENCE, TRIAL, Broker, Site, dropgate

# The tests import what the generator writes today.
for name, contracts in [("reference", REFERENCE), ("trial", TRIAL)]:
    dropgate("schemas", "gen", "python", "--contracts", contracts, "--out", GENERATED / name)
sys.path.insert(0, str(GENERATED))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Site(tmp_path, BROKERS) as site:
        yield site


@pytest.fixture
def own_broker(tmp_path):
    broker = Broker(tmp_path / "kafka")
    broker.command("up")
    yield broker
    broker.command("down")
