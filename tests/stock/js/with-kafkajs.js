// Writes one drop to staging with KafkaJS and its registry client, and prints the keys in the sink up to its own.
//
// usage: with-kafkajs.js BROKERS STAGING SINK KEY REGISTRY default|advised
import fs from "node:fs";
import { SchemaRegistry, SchemaType } from "@kafkajs/confluent-schema-registry";
import kafkajs from "kafkajs";
import lz4 from "lz4js";
import { drop } from "./drop.js";

const [brokers, staging, sink, key, host, settings] = process.argv.slice(2);
if (settings === "advised") {
  kafkajs.CompressionCodecs[kafkajs.CompressionTypes.LZ4] = () => ({
    decompress: async (bytes) => Buffer.from(lz4.decompress(bytes)),
  });
}
const kafka = new kafkajs.Kafka({ brokers: [brokers], logLevel: kafkajs.logLevel.NOTHING });
const registry = new SchemaRegistry({ host });
const schema = fs.readFileSync("summary.v1.avsc", "utf8");
const { id } = await registry.register({ type: SchemaType.AVRO, schema }, { subject: `${staging}-value` });
const producer = kafka.producer();
await producer.connect();
await producer.send({ topic: staging, messages: [{ key, value: await registry.encode(id, drop()) }] });

const consumer = kafka.consumer({ groupId: key });
consumer.on(consumer.events.CRASH, ({ payload }) => {
  console.log(payload.error.message);
  process.exit(1);
});
await consumer.subscribe({ topic: sink, fromBeginning: true });
await consumer.run({
  async eachMessage({ message }) {
    console.log(`${message.key} ${(await registry.decode(message.value)).text}`);
    if (`${message.key}` === key) process.exit(0);
  },
});
