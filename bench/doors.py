"""The Python side of `bench/run doors`. It runs in a project folder, and prints pairs of a name and µs a drop.

usage: doors.py COUNT BROKERS TOPIC REGISTRY
"""

import asyncio
import importlib
import itertools
import json
import sys
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from dropgate import Accepted, Door, Drop, Reader, Run, aio

count, brokers, topic, registry = int(sys.argv[1]), *sys.argv[2:]
StepDrop = importlib.import_module("contracts").StepDrop
lines = Path("bodies.jsonl").read_text(encoding="utf-8").splitlines()[:2000]
bodies, dicts = [StepDrop.parse(line) for line in lines], [json.loads(line) for line in lines]
figures: list[tuple[str, float]] = []


def timed(name: str, work: Callable[[int], object]) -> None:
    work(count // 10)
    began = time.perf_counter()
    work(count)
    figures.append((name, (time.perf_counter() - began) * 1e6 / count))


def blocking(count: int) -> None:
    receipts = [door.publish(body) for body in itertools.islice(itertools.cycle(bodies), count)]
    assert all(isinstance(receipt.wait(), Accepted) for receipt in receipts)


async def in_asyncio(count: int) -> None:
    async with aio.Door(StepDrop, Run("bench")) as door:
        receipts = [await door.publish(body) for body in itertools.islice(itertools.cycle(bodies), count)]
        for receipt in receipts:
            assert isinstance(await receipt.wait(), Accepted)


def stock(count: int) -> None:
    """It stamps as the door does, but checks no rule and waits for no verdict."""
    for body in itertools.islice(itertools.cycle(dicts), count):
        drop_id = str(uuid.uuid4())
        stamp = {"drop_id": drop_id, "run_id": "run", "agent": "bench", "produced_at": datetime.now(UTC)}
        producer.produce(topic, serialize({**body, "stamp": stamp}, context), drop_id)
        producer.poll(0)
    assert producer.flush(60) == 0


def read(count: int) -> None:
    assert sum(isinstance(item, Drop) for item in itertools.islice(reader.items(idle=30), count)) == count


producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "compression.type": "lz4"})
serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), Path("step_drop.v1.avsc").read_text("utf-8"))
context = SerializationContext(topic, MessageField.VALUE)
with Door(StepDrop, Run("bench")) as door:
    timed("Python door, until accepted", blocking)
    timed("Python door in asyncio, until accepted", lambda count: asyncio.run(in_asyncio(count)))
with Reader(StepDrop, "python") as reader:
    timed("Python reader", read)
timed("confluent-kafka's AvroSerializer, until staged", stock)
print(json.dumps(figures))
