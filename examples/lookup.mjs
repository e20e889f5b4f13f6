// Print a user's top ten: `node lookup.mjs REDIS_URL USER [NAMESPACE]`.
import Redis from "ioredis";
import { decode, userKey } from "./lists.mjs";

const [url, userId, namespace = "rec"] = process.argv.slice(2);
const key = userKey(namespace, userId, process.env.STREAM_REC_PRIVACY__PSEUDONYM_KEY);

const redis = new Redis(url); // on a cluster: new Redis.Cluster([url])
const value = (await redis.getBuffer(key)) ?? (await redis.getBuffer(`${namespace}:trending`));
console.log(JSON.stringify(value ? decode(value).items.slice(0, 10) : []));
await redis.quit();
