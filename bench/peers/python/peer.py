"""A gate as a Python team would write it: confluent-kafka's transactions, fastavro, and rules by hand.

usage: peer.py hand BROKERS STAGING SINK DEAD GROUP SCHEMA COMPRESSION
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka import Consumer, Producer

brokers, staging, sink, dead, group, schema_file, codec = sys.argv[2:]
schema = fastavro.parse_schema(json.loads(Path(schema_file).read_text(encoding="utf-8")))


def judge(value: bytes, staged_at: int) -> str | None:
    drop: Any = fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)
    stamp, payload = drop["stamp"], drop["payload"]
    if not stamp["run_id"].strip() or not stamp["agent"].strip():
        return "stamp_blank"
    if stamp["document_id"] not in (None, drop["document_id"]):
        return "stamp_mismatch"
    if stamp["attempt"] < 1 or stamp["produced_at"].timestamp() * 1000 > staged_at + 300_000:
        return "stamp_rule"
    if (stamp.keys() | stamp["baggage"].keys()) & (
        payload.keys() | payload.get("card", payload.get("scores", {})).keys()
    ):
        return "stamp_collision"
    match payload["kind"]:
        case "carve":
            members = payload["members"]
            holds = payload["family"]["member_count"] == len(members) and all(
                1 <= member["first_page"] <= member["last_page"] for member in members
            )
        case "classify":
            holds = 0 <= payload["confidence"] <= 1
        case "card":
            holds = payload["summary"] != ""
        case _:
            holds = all(span["start"] < span["end"] for span in payload["segmentation"])
    return None if holds else "rule_failed"


consumer: Any = Consumer(
    {
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 10,
        "check.crcs": True,
    }
)
producer: Any = Producer(
    {
        "bootstrap.servers": brokers,
        "transactional.id": group,
        "linger.ms": 20,
        "retry.backoff.ms": 2,
        "compression.type": codec,
        "delivery.report.only.error": True,
    }
)
producer.init_transactions()
consumer.subscribe([staging])
while True:
    if not (batch := consumer.consume(10000, 0.1)):
        continue
    producer.begin_transaction()
    for record in batch:
        staged_at = record.timestamp()[1]
        headers = [("dropgate.origin", f"{staging}/{record.partition()}/{record.offset()}")]
        if why := judge(record.value(), staged_at):
            headers += [("dropgate.reason", why), ("dropgate.refusal", json.dumps({"rule": why}))]
        producer.produce(
            dead if why else sink,
            record.value(),
            record.key(),
            record.partition(),
            timestamp=staged_at,
            headers=headers,
        )
    positions = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
    producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
    producer.commit_transaction()
