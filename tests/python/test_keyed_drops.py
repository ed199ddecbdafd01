"""Retries and reused keys, on real Kafka, with the sink as a stock consumer reads it."""

import io
import json
from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

import fastavro
from confluent_kafka import Consumer, KafkaError, TopicPartition
from flavours import both, classified
from harness import PATIENCE, Site
from reference.contracts import Stamp, StepDrop

from dropgate import Accepted, Client, Refused, Run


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
