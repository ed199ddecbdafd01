"""A producer and a consumer with confluent-kafka's stock Avro serializers, and nothing of Dropgate's.

usage: client.py BROKERS REGISTRY ROUTE

It sends five drops, of which the last is bad, and prints as JSON what it reads back from the sink.
"""

import json
import sys
import time
import uuid
from datetime import UTC, datetime

from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, url, route = sys.argv[1:]
staging, sink = f"{route}.staging", f"{route}.sink"
with open("contracts/step_drop.v1.avsc") as contract, open("contracts/types/stamp.v1.avsc") as stamp:
    schema = contract.read().replace('"fleet.Stamp"', stamp.read())
producer = Producer({"bootstrap.servers": brokers})


def send(label, conf, confidence=0.5, text=schema):
    mark = {"drop_id": uuid.uuid4(), "run_id": "run-7", "agent": "stock", "produced_at": datetime.now(UTC)}
    payload = ("fleet.Classify", {"kind": "classify", "label": label, "confidence": confidence})
    context = SerializationContext(staging, MessageField.VALUE, [])
    serializer = AvroSerializer(SchemaRegistryClient({"url": url}), text, conf=conf)
    value = serializer({"stamp": mark, "document_id": "doc-1", "payload": payload}, context)
    producer.produce(staging, value, partition=0, headers=context.headers)


send("registered", {})
send("looked up", {"auto.register.schemas": False})
send("latest", {"auto.register.schemas": False, "use.latest.version": True})
send("in a header", {"schema.id.serializer": header_schema_id_serializer})
send("bad", {}, confidence=2.0)
try:
    send("another shape", {}, text=schema.replace('"confidence", "type": "double"', '"confidence", "type": "float"'))
    refusal = None
except SchemaRegistryError as error:
    refusal = error.error_message
assert producer.flush(60) == 0

consumer = Consumer({"bootstrap.servers": brokers, "group.id": sink, "auto.offset.reset": "earliest"})
consumer.subscribe([sink])
deserializer, labels, deadline = AvroDeserializer(SchemaRegistryClient({"url": url})), [], time.monotonic() + 60
while len(labels) < 4 and time.monotonic() < deadline:
    if (message := consumer.poll(0.2)) is not None:
        drop = deserializer(message.value(), SerializationContext(sink, MessageField.VALUE, message.headers()))
        labels.append(drop["payload"]["label"])
consumer.close()
print(json.dumps({"labels": labels, "refusal": refusal}))
