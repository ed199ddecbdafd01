// The same as with-kafkajs.js, with Confluent's client and serializers.
import fs from "node:fs";
import confluent from "@confluentinc/kafka-javascript";
import { AvroDeserializer, AvroSerializer, SchemaRegistryClient, SerdeType } from "@confluentinc/schemaregistry";
import { drop } from "./drop.js";

const [brokers, staging, sink, key, url] = process.argv.slice(2);
const kafka = new confluent.KafkaJS.Kafka({ "bootstrap.servers": brokers });
const registry = new SchemaRegistryClient({ baseURLs: [url] });
const id = await registry.register(`${staging}-value`, { schema: fs.readFileSync("summary.v1.avsc", "utf8") });
const serializer = new AvroSerializer(registry, SerdeType.VALUE, { useSchemaId: id });
const producer = kafka.producer();
await producer.connect();
await producer.send({ topic: staging, messages: [{ key, value: await serializer.serialize(staging, drop()) }] });

const deserializer = new AvroDeserializer(registry, SerdeType.VALUE, {});
const consumer = kafka.consumer({ "group.id": key, "auto.offset.reset": "earliest" });
await consumer.connect();
await consumer.subscribe({ topics: [sink] });
await consumer.run({
  async eachMessage({ message }) {
    console.log(`${message.key} ${(await deserializer.deserialize(sink, message.value)).text}`);
    if (`${message.key}` === key) process.exit(0);
  },
});
