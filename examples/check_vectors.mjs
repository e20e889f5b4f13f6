// Check lists.mjs against the test vectors: `node check_vectors.mjs vectors.json`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { decode, userKey } from "./lists.mjs";

const { keys, lists } = JSON.parse(readFileSync(process.argv[2], "utf8"));
for (const { about, namespace, user_id, pseudonym_key, key } of keys) {
  assert.equal(userKey(namespace, user_id, pseudonym_key), key, `Differs: ${about}`);
}
for (const { about, hex, list } of lists) {
  const { items, scores, at, source, list_id } = decode(Buffer.from(hex, "hex"));
  assert.deepEqual({ items, scores, at, source, list_id }, list, `Differs: ${about}`);
}
console.log(`${keys.length + lists.length} vectors agree`);
