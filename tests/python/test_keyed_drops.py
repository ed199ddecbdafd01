"""Retries and reused keys, on real Kafka, with the sink as a stock consumer reads it."""

import io
import json
import re
import urllib.request
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import fastavro
import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions
from flavours import both, classified
from harness import DIRECT, PATIENCE, Site, eventually, get
from reference.contracts import Stamp, StepDrop

from dropgate import Accepted, Client, Door, Refused, Run


def labels_in_sink(site: Site) -> list[str]:
    site.run("schemas", "gen", "avsc", "--out", "avsc")
    schema = fastavro.parse_schema(json.loads((site.folder / "avsc" / "step_drop.v1.avsc").read_text()))
    topic = f"{site.name}.sink"
    consumer = Consumer({"bootstrap.servers": site.brokers, "group.id": site.name, "enable.partition.eof": True})
    unfinished = set(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, partition, 0) for partition in unfinished])
    labels = []
    while unfinished:
        record = consumer.poll(PATIENCE)
        if record.error():
            assert record.error().code() == KafkaError._PARTITION_EOF
            unfinished.discard(record.partition())
        else:
            labels.append(fastavro.schemaless_reader(io.BytesIO(record.value()[5:]), schema)["payload"]["label"])
    consumer.close()
    return sorted(labels)


@both
def test_a_key_stands_for_one_body(site, api):
    lenient = Client()
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 0.8")
    site.gate()
    shared_id = uuid4()
    with api.Door(StepDrop, Run("a"), client=lenient) as door:

        def keyed(label, confidence=0.5):
            return door.publish(classified(label, confidence), idempotency_key="k").wait(PATIENCE)

        def stamped(agent):
            stamp = Stamp(drop_id=shared_id, run_id="r", agent=agent, produced_at=datetime.now(UTC))
            return door.publish(classified(agent), stamp=stamp).wait(PATIENCE)

        wrong = keyed("wrong", confidence=0.9)
        one = keyed("one")
        assert isinstance(wrong, Refused) and isinstance(one, Accepted) and not one.duplicate
        assert keyed("one") == replace(one, duplicate=True)
        assert isinstance(stamped("first agent"), Accepted)
        for reused in [keyed("two"), stamped("second agent")]:
            assert isinstance(reused, Refused) and [found.code for found in reused.violations] == ["key_reused"]

    assert [letter["origin"] for letter in site.run("dlq", "ls", "--state", "superseded")] == [wrong.origin]
    assert site.run("audit")[-1]["duplicates"] == 1
    assert labels_in_sink(site) == ["first agent", "one"]


def drops_counted(gate, agent):
    found = re.search(rf'busiest_agent_drops.*agent="{agent}".* (\d+)\n', get(f"{gate.url}/metrics"))
    return int(found[1]) if found else 0


def through_a_door(gate, client, agent, drops):
    with Door(StepDrop, Run(agent, "run"), client=client) as door:
        receipts = [door.publish(classified(*drop), idempotency_key=key) for key, drop in drops.items()]
    outcomes = [receipt.wait(PATIENCE) for receipt in receipts]
    return [type(outcome).__name__.lower() for outcome in outcomes]


def over_http(gate, client, agent, drops):
    outcomes = []
    for key, (label, confidence) in drops.items():
        body = {"document_id": "doc-1", "payload": {"kind": "classify", "label": label, "confidence": confidence}}
        headers = {"Content-Type": "application/json", "Idempotency-Key": f'"{key}"'}
        url = f"{gate.url}/v1/drops/step_drop?agent={agent}&run_id=run"
        with DIRECT.open(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=PATIENCE) as answer:
            outcomes.append(json.load(answer)["outcome"])
    return outcomes


@pytest.mark.parametrize("publish", [through_a_door, over_http])
def test_a_retry_is_forwarded_once_after_a_flood_new_partitions_and_a_late_replay(site, publish):
    config = site.folder / "dropgate.toml"
    config.write_text(f"{config.read_text()}max_keys = 500\n")
    lenient = Client()
    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 0.8")
    gate = site.gate()
    assert through_a_door(gate, lenient, "quiet", {"0": ("wrong", 0.9)}) == ["refused"]
    drops = {str(number): (f"quiet {number}", 0.5) for number in range(100)}
    assert publish(gate, lenient, "quiet", drops) == ["accepted"] * 100
    flood = {str(number): ("flood", 0.5) for number in range(2000)}
    assert through_a_door(gate, lenient, "flood", flood) == ["accepted"] * 2000
    eventually("the flood shows", lambda: drops_counted(gate, "flood") > 1900)
    assert drops_counted(gate, "quiet") == 100

    staging = f"{site.name}.staging"
    cluster = AdminClient({"bootstrap.servers": site.brokers})
    cluster.create_partitions([NewPartitions(staging, 4)])[staging].result()
    site.edit("step_drop.v1.avsc", "this.confidence <= 0.8", "this.confidence <= 1.0")
    eventually("staging has grown", lambda: len(cluster.list_topics(staging, PATIENCE).topics[staging].partitions) == 4)
    gate.terminate()
    assert gate.wait(PATIENCE) == 0
    assert publish(site.gate(), Client(), "quiet", drops) == ["accepted"] * 100
    assert site.run("dlq", "replay", "--all") == []

    assert len(site.staged()) < 2200, "some retries went to other partitions"
    assert labels_in_sink(site) == sorted(label for label, _ in [*drops.values(), *flood.values()])
