import sys

import pytest
from harness import BROKERS, GENERATED, REFERENCE, TRIAL, WORKER, Server, Site, dropgate

# The tests import what the generator writes today. Workers start after the process that writes it.
if not WORKER:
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
    with Server("kafka", tmp_path) as broker:
        yield broker


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The address of a real Apicurio."""
    with Server("apicurio", tmp_path_factory.mktemp("apicurio")) as server:
        yield f"http://{server.address}/apis/ccompat/v6"
