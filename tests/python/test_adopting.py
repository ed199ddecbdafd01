"""docs/adopting.md, block by block, with stock clients on real Kafka and a real registry."""

import json
import signal
import subprocess

from confluent_kafka import Consumer, KafkaError, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from harness import BUILT, PATIENCE, Site, code_blocks, eventually, free_port, get, json_lines, run, with_kafka_tools

ORDER = {
    "type": "record",
    "name": "Order",
    "namespace": "shop",
    "connect.name": "shop.Order",
    "fields": [
        {"name": "amount", "type": "int"},
        {"name": "customer", "type": {"type": "string", "avro.java.string": "String"}},
    ],
}


def test_a_topic_is_observed_cut_over_and_rolled_back_and_its_consumer_gets_each_order_once(
    tmp_path, own_broker, registry
):
    blocks = code_blocks("docs/adopting.md")
    [config], [rules] = ([text for kind, text in blocks if kind == wanted] for wanted in ["toml", "json"])
    pull, observe, switch, enforce, roll_back = (text for kind, text in blocks if kind == "sh")
    (folder := tmp_path / "shop").mkdir()
    address, kafka = f"127.0.0.1:{free_port()}", {"bootstrap.servers": own_broker.address}
    (folder / "dropgate.toml").write_text(f"{config}[http]\nlisten = '{address}'\n")
    where = {"cwd": folder, "env": {**with_kafka_tools(tmp_path), "BROKERS": own_broker.address, "REGISTRY": registry}}
    admin, schemas, producer = AdminClient(kafka), SchemaRegistryClient({"url": registry}), Producer(kafka)
    admin.create_topics([NewTopic("orders", 2)])["orders"].result()
    serialize, deserialize = AvroSerializer(schemas, json.dumps(ORDER)), AvroDeserializer(schemas)

    def order(*amounts):
        for amount in amounts:
            value = serialize({"amount": amount, "customer": ""}, SerializationContext("orders", MessageField.VALUE))
            producer.produce("orders", value, partition=amount % 2)
        assert producer.flush(PATIENCE) == 0

    def read(topic, group="billing"):
        consumer = Consumer({**kafka, "group.id": group, "auto.offset.reset": "earliest", "enable.partition.eof": True})
        consumer.subscribe([topic])
        amounts, ended = [], set()
        while len(ended) < 2:
            if (message := consumer.poll(PATIENCE)).error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                ended.add(message.partition())
            else:
                amounts.append(deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))["amount"])
        consumer.close()
        return sorted(amounts)

    def shell(script):
        ran = run("bash", "-ec", script, **where)
        assert ran.returncode == 0, ran

    def counted(*parts):
        lines = (get(f"http://{address}/metrics") or "").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line[0] != "#" and all(part in line for part in parts))

    gates = []

    def stop_gate():
        gates[-1].send_signal(signal.SIGTERM)
        assert gates[-1].wait(PATIENCE) == 0

    try:
        order(1, 2, -3)
        shell(pull)
        contract = folder / "contracts" / "order.v1.avsc"
        contract.write_text(json.dumps({**json.loads(contract.read_text()), **json.loads(f"{{{rules}}}")}))
        gates.append(subprocess.Popen(["bash", "-ec", f"exec {observe}"], **where))
        assert read("orders") == [-3, 1, 2]
        order(4, 5)
        eventually("it has observed", lambda: [counted("violations_total"), counted("warnings_total")] == [1, 4])
        assert [name for name in admin.list_topics().topics if name.startswith("orders")] == ["orders"]
        stop_gate()

        shell(switch)
        order(6, -7)
        gates.append(subprocess.Popen(["bash", "-ec", f"exec {enforce}"], **where))
        eventually("it has enforced", lambda: counted("records_total") == 4)
        shell("dropgate dlq replay --all --exec 'jq -c \".amount *= -1\"'")
        eventually("the replay has passed", lambda: counted("records_total", "accepted") == 4)
        stop_gate()
        assert read("orders.sink") == [4, 5, 6, 7]

        order(8, 9)
        shell(roll_back)
        assert read("orders") == [8, 9]
        assert read("orders", "undisturbed") == [-7, -3, 1, 2, 4, 5, 6, 8, 9]
        assert "will not guess" in run("dropgate", "gate", **where).stderr
    finally:
        for gate in gates:
            gate.kill()
            gate.wait()


def test_pull_writes_each_shape_once_and_names_what_it_leaves_out(tmp_path, registry):
    site, schemas = (
        Site(tmp_path, "unused:1", f"[registry]\nurl = '{registry}'"),
        SchemaRegistryClient({"url": registry}),
    )
    wider = {**ORDER, "fields": [*ORDER["fields"], {"name": "note", "type": ["null", "string"], "default": None}]}
    for subject, schema in [("a", ORDER), ("a", {**ORDER, "doc": "The same shape."}), ("a", wider)]:
        schemas.register_schema(subject, Schema(json.dumps(schema), "AVRO"))
    schemas.register_schema("b", Schema(json.dumps({**ORDER, "namespace": "depot"}), "AVRO"))
    schemas.register_schema("c", Schema('{"type": "array", "items": "int"}', "AVRO"))

    def pull(*subjects):
        ran = run(BUILT / "dropgate", "--output", "json", "schemas", "pull", *subjects, cwd=tmp_path)
        return ran.returncode, [list(line.values())[-1] for line in json_lines(ran.stdout)]

    assert pull("a", "mistyped") == (2, [])
    files = [f"contracts/{name}.avsc" for name in ["order.v1", "order.v2", "depot_order.v1"]]
    assert pull("a", "b", "c") == (
        1,
        [files[0], "order.v1", *files[1:], "a contract must be a record, and `array` is none"],
    )
    assert pull("a") == (0, ["order.v1", "order.v1", "order.v2"])
    site.run("schemas", "lint")
