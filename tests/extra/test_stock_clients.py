"""The table of docs/clients.md. Each client writes a drop to staging, and reads a sink that holds an aborted record."""

import asyncio
import json
import subprocess
import uuid

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from harness import BROKERS, CACHE, PATIENCE, ROOT, Site, eventually, free_port, get, run

JAVA = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{CACHE}/connect-libs/*"]
# Long enough to be compressed.
TEXT = "A lease. " * 50


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its sink holds an aborted record, and then an accepted one, whose value is `site.value`."""
    with Site(tmp_path_factory.mktemp("site"), BROKERS) as site:
        summary = ROOT / "devkit" / "scaffold" / "contracts" / "summary.v1.avsc"
        (site.folder / "contracts" / summary.name).write_text(summary.read_text())
        site.run("schemas", "lock")
        site.run("schemas", "gen", "avsc")
        site.registry, site.staging, site.sink = (
            f"{site.gate().url}/registry",
            f"{site.name}.staging",
            f"{site.name}.sink",
        )
        producer = Producer({"bootstrap.servers": BROKERS, "transactional.id": site.name})
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(site.sink, b"aborted", b"aborted")
        producer.flush()
        producer.abort_transaction()
        site.run("send", "--contract", "summary", input=json.dumps({"text": TEXT, "confidence": 1, "sources": ["a"]}))
        [site.value] = site.staged()
        yield site


def program(*command, takes_registry=False):
    def read(site, key, settings):
        payload = site.registry if takes_registry else site.value.hex()
        ran = run(*command, BROKERS, site.staging, site.sink, key, payload, settings, cwd=site.folder)
        assert ran.returncode == 0 or "not implemented" in ran.stdout, ran
        return ran.stdout

    return read


def with_aiokafka(site, key, settings):
    async def read():
        async with AIOKafkaProducer(bootstrap_servers=BROKERS) as producer:
            await producer.send_and_wait(site.staging, site.value, key.encode())
        more = {"isolation_level": "read_committed"} if settings == "advised" else {}
        keys = []
        async with AIOKafkaConsumer(site.sink, bootstrap_servers=BROKERS, auto_offset_reset="earliest", **more) as sink:
            while key not in keys:
                keys.append((await sink.getone()).key.decode())
        return " ".join(keys)

    return asyncio.run(asyncio.wait_for(read(), PATIENCE))


def with_kcat(site, key, _settings):
    (site.folder / "value").write_bytes(site.value)
    run("kcat", "-P", "-b", BROKERS, "-t", site.staging, "-k", key, site.folder / "value", check=True)

    def read():
        keys = run("kcat", "-C", "-e", "-b", BROKERS, "-t", site.sink, "-f", "%k\\n", check=True).stdout
        return key in keys and keys

    return eventually("the drop is in the sink", read)


@pytest.mark.parametrize(
    ("client", "needs_setting"),
    [
        pytest.param(program(*JAVA, ROOT / "tests/stock/java/Client.java"), True, id="Java"),
        pytest.param(program(CACHE / "go-clients", "franz-go"), True, id="franz-go"),
        pytest.param(program(CACHE / "go-clients", "sarama"), True, id="Sarama"),
        pytest.param(with_aiokafka, True, id="aiokafka"),
        pytest.param(with_kcat, False, id="kcat"),
        pytest.param(
            program("node", CACHE / "js-clients/with-confluent.js", takes_registry=True), False, id="Confluent JS"
        ),
    ],
)
def test_a_client_skips_aborted_records_with_the_advised_settings(site, client, needs_setting):
    for settings in ["default", "advised"]:
        key = uuid.uuid4().hex
        keys = client(site, key, settings)
        assert key in keys and ("aborted" in keys) == (needs_setting and settings == "default"), keys


def test_kafkajs_needs_a_codec_for_lz4(site):
    client = program("node", CACHE / "js-clients/with-kafkajs.js", takes_registry=True)
    assert "LZ4 compression not implemented" in client(site, uuid.uuid4().hex, "default")
    read = client(site, key := uuid.uuid4().hex, "advised")
    assert f"{key} A lease." in read and TEXT in read and "aborted" not in read


def test_kafka_go_reads_aborted_records_whatever_is_set(site):
    assert "aborted" in program(CACHE / "go-clients", "kafka-go")(site, uuid.uuid4().hex, "advised")


def test_a_connect_sink_needs_the_isolation_level(site):
    converters = "".join(
        f"{part}.converter=org.apache.kafka.connect.storage.StringConverter\n" for part in ["key", "value"]
    )
    (site.folder / "worker.properties").write_text(
        f"bootstrap.servers={BROKERS}\nlisteners=http://127.0.0.1:{free_port()}\nplugin.discovery=service_load\n"
        f"offset.storage.file.filename=offsets\noffset.flush.interval.ms=200\n{converters}"
    )
    for name, more in [("default", ""), ("advised", "consumer.override.isolation.level=read_committed")]:
        (site.folder / f"{name}.properties").write_text(
            f"name={site.name}-{name}\nconnector.class=org.apache.kafka.connect.file.FileStreamSinkConnector\n"
            f"topics={site.sink}\nfile={name}.txt\n{more}"
        )
        (site.folder / f"{name}.txt").touch()
    files = [f"{name}.properties" for name in ["worker", "default", "advised"]]
    site.start(*JAVA, "org.apache.kafka.connect.cli.ConnectStandalone", *files, stdout=subprocess.DEVNULL)
    for name in ["default", "advised"]:
        written = site.folder / f"{name}.txt"
        eventually("the connector has the drop", lambda written=written: TEXT.encode() in written.read_bytes())
        assert (b"aborted" in written.read_bytes()) == (name == "default")


def test_confluents_python_client_has_avro_keys_and_the_calls_that_uis_make(site):
    registry = SchemaRegistryClient({"url": site.registry})
    key = AvroSerializer(registry, '"string"')("doc-1", SerializationContext(site.staging, MessageField.KEY))
    producer = Producer({"bootstrap.servers": BROKERS})
    producer.produce(site.staging, site.value, key)
    producer.flush()
    consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": site.sink, "auto.offset.reset": "earliest"})
    consumer.subscribe([site.sink])
    while (found := consumer.poll(PATIENCE).key()) != key:
        assert found != b"aborted"
    consumer.close()
    deserializer = AvroDeserializer(SchemaRegistryClient({"url": site.registry}))
    assert deserializer(found, SerializationContext(site.sink, MessageField.KEY)) == "doc-1"

    text = (site.folder / "summary.v1.avsc").read_text()
    assert registry.test_compatibility(f"{site.sink}-value", Schema(text))
    assert not registry.test_compatibility(f"{site.sink}-value", Schema(text.replace('"double"', '"float"')))
    assert f"{site.sink}-value" in json.loads(get(f"{site.registry}/schemas/ids/{site.schema_id('summary')}/subjects"))
    assert json.loads(get(f"{site.registry}/subjects/fleet.Summary/versions/1/schema"))["name"].endswith("Summary")
    [listed] = json.loads(get(f"{site.registry}/schemas?subjectPrefix={site.sink}-value&latestOnly=true"))
    assert listed["id"] == site.schema_id("summary")
