// Where a user's list is in Redis, and how to read its value.
import { createHmac } from "node:crypto";
import * as msgpack from "@msgpack/msgpack";

/** Leave out the pseudonym key unless the system has one. */
export function userKey(namespace, userId, pseudonymKey) {
  const name = pseudonymKey ? createHmac("sha256", pseudonymKey).update(userId).digest("hex").slice(0, 32) : userId;
  return `${namespace}:user:${name}`;
}

/** `value` is a Buffer: read as text, msgpack would be damaged. */
export const decode = (value) => (value[0] === "{".charCodeAt(0) ? JSON.parse(value) : msgpack.decode(value));
