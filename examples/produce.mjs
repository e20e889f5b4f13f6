// Send one watch to Kafka: `node produce.mjs HOST:PORT USER ITEM [NAMESPACE]`.
import kafkajs from "kafkajs";

const [servers, userId, itemId, namespace = "rec"] = process.argv.slice(2);

// Ids stay strings: a JavaScript number cannot hold 19 digits.
const event = { user_id: userId, item_id: itemId, event: "watch", watch_ratio: 0.9, timestamp: Date.now() };

const kafka = new kafkajs.Kafka({ brokers: servers.split(","), logLevel: kafkajs.logLevel.ERROR });
const producer = kafka.producer();
await producer.connect();
await producer.send({ topic: `${namespace}.events`, messages: [{ key: userId, value: JSON.stringify(event) }] });
await producer.disconnect();
