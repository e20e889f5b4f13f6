// Print a user's top ten: `node lookup.mjs REDIS_URL USER [NAMESPACE]`.
import { decode } from "@msgpack/msgpack";
import Redis from "ioredis";

const [url, userId, namespace = "rec"] = process.argv.slice(2);

const redis = new Redis(url); // on a cluster: new Redis.Cluster([url])
const value =
  (await redis.getBuffer(`${namespace}:user:${userId}`)) ?? (await redis.getBuffer(`${namespace}:trending`));
console.log(JSON.stringify(value ? decode(value).items.slice(0, 10) : []));
await redis.quit();
