"""A project folder with topics of its own, and real gates and brokers for it. `scripts/test` starts the shared broker."""

import contextlib
import importlib.util
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicPartition

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
CACHE = Path(os.environ.get("DROPGATE_CACHE", ROOT / "target" / "tools"))
GENERATED = CACHE / "generated"
REFERENCE = ROOT / "schemas" / "contracts"
TRIAL = ROOT / "tests" / "types" / "contracts"
BROKERS = os.environ.get("DROPGATE_TEST_KAFKA", "127.0.0.1:19092")
PATIENCE = 90
# Each of pytest-xdist's workers has a hundred ports of its own.
WORKER = os.environ.get("PYTEST_XDIST_WORKER")
FIRST_PORT = 19200 + 100 * int((WORKER or "gw0").removeprefix("gw"))
PORTS = itertools.cycle(range(FIRST_PORT, FIRST_PORT + 100, 2))
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


GOLDEN = json_lines((ROOT / "tests" / "golden" / "step_drop.jsonl").read_text())
SAMPLES = json_lines((ROOT / "tests" / "types" / "samples.jsonl").read_text())


def run(*command, timeout=PATIENCE, check=False, **more):
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=check, **more)


def dropgate(*arguments, **more):
    ran = run(BUILT / "dropgate", "--output", "json", *arguments, **more)
    assert ran.returncode == 0, ran
    return json_lines(ran.stdout)


def eventually(what, probe):
    began = time.monotonic()
    while True:
        asked = time.monotonic()
        if found := probe():
            return found
        now = time.monotonic()
        assert now - began < PATIENCE, f"gave up waiting until {what}"
        # Slow probes are made less often, or they would take the cores from what they wait for.
        time.sleep(min(max(3 * (now - asked), 0.02), 0.25))


def free_port():
    """A port that is free, like the one after it, and that lies below those which clients are given."""

    def is_free(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    return next(port for port in PORTS if is_free(port) and is_free(port + 1))


def get(url, body=None):
    """None while nothing answers. A body makes it a POST of JSON."""
    request = urllib.request.Request(url, body and body.encode(), {"content-type": "application/json"})
    with contextlib.suppress(OSError), DIRECT.open(request, timeout=PATIENCE) as answer:
        return answer.read().decode()


def code_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def generate_module(folder, files):
    """The module that is generated from these contracts, given as schemas by their names."""
    (contracts := folder / "contracts").mkdir()
    for name, schema in files.items():
        (contracts / f"{name}.avsc").write_text(json.dumps({"type": "record", "stamped": False, **schema}))
    dropgate("schemas", "gen", "python", "--contracts", contracts, "--out", folder)
    spec = importlib.util.spec_from_file_location(f"generated_{uuid.uuid4().hex}", folder / "contracts.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def with_kafka_tools(folder):
    """An environment that has `dropgate`, and Kafka's tools under their usual names."""
    (tools := folder / "bin").mkdir()
    for name, tool in [
        ("acls", "AclCommand"),
        ("consumer-groups", "consumer.group.ConsumerGroupCommand"),
        ("topics", "TopicCommand"),
    ]:
        script = tools / f"kafka-{name}.sh"
        script.write_text(f'#!/bin/sh\nexec "{ROOT}/scripts/kafka" tool org.apache.kafka.tools.{tool} "$@"\n')
        script.chmod(0o755)
    return {**os.environ, "PATH": f"{tools}:{BUILT}:{os.environ['PATH']}"}


class Server:
    """Kafka or Apicurio, for one test alone."""

    def __init__(self, script, folder):
        self.script, self.port, self.properties = script, free_port(), folder / "kafka.properties"
        self.address = f"127.0.0.1:{self.port}"
        self.properties.touch()
        self.environment = {
            **os.environ,
            f"{script.upper()}_PORT": str(self.port),
            "KAFKA_DATA": str(folder / "kafka"),
            "KAFKA_PROPERTIES": str(self.properties),
        }

    def command(self, *words):
        ran = run(ROOT / "scripts" / self.script, *words, env=self.environment, timeout=3 * PATIENCE)
        assert ran.returncode == 0, ran.stderr

    def __enter__(self):
        self.command("up")
        return self

    def __exit__(self, *_):
        self.command("down")


class Site:
    def __init__(self, folder, brokers, kafka=""):
        self.folder, self.brokers, self.name, self.processes = folder, brokers, f"t{uuid.uuid4().hex[:10]}", []
        shutil.copytree(REFERENCE, folder / "contracts")
        self.configure(kafka)
        self.run("schemas", "lock")

    def configure(self, kafka):
        own = "".join(
            f"{key} = '{self.name}-own.{key}'\n" for key in ["staging", "sink", "dead", "verdicts", "ledger", "group"]
        )
        (self.folder / "dropgate.toml").write_text(
            f"[http]\nlisten = '127.0.0.1:0'\n[kafka]\n'bootstrap.servers' = '{self.brokers}'\n{kafka}\n"
            f"[[route]]\nname = 'dropgate'\n{own}[[route]]\nname = '{self.name}'\npartitions = 1\n"
        )

    def edit(self, file, old, new):
        path = self.folder / "contracts" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, *arguments, **more):
        return dropgate(*arguments, cwd=self.folder, **more)

    def start(self, *command, **more):
        self.processes.append(subprocess.Popen(command, cwd=self.folder, text=True, start_new_session=True, **more))
        return self.processes[-1]

    def python(self, code):
        """Starts a program that has the package's names and the reference types."""
        code = f"from dropgate import *\nfrom reference.contracts import *\n{code}"
        environment = {**os.environ, "PYTHONPATH": str(GENERATED)}
        return self.start(sys.executable, "-uc", code, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def gate(self, *options, name="a"):
        """A gate that is ready, with its HTTP address as `url`."""
        log = self.folder / f"gate-{len(self.processes)}.log"
        with log.open("w") as stderr:
            gate = self.start(BUILT / "dropgate", "--output", "json", "gate", "--id", name, *options, stderr=stderr)
        first = eventually("the gate starts", lambda: log.read_text().split("\n")[:-1])[0]
        gate.url, gate.log = f"http://{json.loads(first)['http']}".replace("0.0.0.0", "127.0.0.1"), log
        eventually("the gate is ready", lambda: get(f"{gate.url}/readyz"))
        return gate

    def topics_without_gate(self):
        gate = self.gate()
        gate.terminate()
        assert gate.wait(PATIENCE) == 0

    def staged(self):
        """The values in staging, as a stock client reads them."""
        consumer = Consumer({"bootstrap.servers": self.brokers, "group.id": "test", "enable.partition.eof": True})
        consumer.assign([TopicPartition(f"{self.name}.staging", 0, 0)])
        values = []
        while not (message := consumer.poll(PATIENCE)).error():
            values.append(message.value())
        assert message.error().code() == KafkaError._PARTITION_EOF
        consumer.close()
        return values

    def staged_golden(self):
        """Whether staging holds exactly the golden drops, under the id of step_drop.v1."""
        prefix = f"00{self.schema_id('step_drop'):08x}"
        return [value.hex() for value in self.staged()] == [prefix + golden["hex"] for golden in GOLDEN]

    def schema_id(self, contract):
        """The id of the contract's first version."""
        schemas = json.loads((self.folder / "contracts" / "registry.lock").read_text())["schemas"]
        return next(locked["id"] for locked in schemas if (locked["contract"], locked["version"]) == (contract, 1))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            # A child that it left behind would keep its pipes open.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
