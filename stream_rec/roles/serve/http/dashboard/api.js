// Calls to the server, and the hooks that keep their answers current.

import { queryOf } from "./address.js";
import { useLayoutEffect, useState } from "./dom.js";

const STORED = "stream-rec-key";
const POLL_SECONDS = 2;
const GRACE_SECONDS = 4; // how late an answer may be before the last one looks stale
export const SELDOM = 30; // seconds between reads of what is costly or should hold still
export const WORKER_SECONDS = 90; // the patience for a call that answers once every worker has the change
export const SCAN_SECONDS = 1800; // the patience for a call that reads every profile

export const storedKey = () => sessionStorage.getItem(STORED);

export function storeKey(key) {
  key ? sessionStorage.setItem(STORED, key) : sessionStorage.removeItem(STORED);
  return reload();
}

/** Carries the fields of the server's answer, such as `field` and `place`. A `status` of 0 is no answer. */
class ApiError extends Error {
  constructor(status, problem) {
    super(problem?.error ?? `HTTP ${status}`);
    Object.assign(this, problem, { status, outage: status === 0 || status >= 500 });
    this.locked = this.field === "Authorization";
  }
}

export async function call(method, path, query = {}, { body, key = storedKey(), seconds = 15 } = {}) {
  if (/[^!-~]/.test(key ?? "")) throw new ApiError(401, { field: "Authorization" }); // no header could hold it
  const response = await fetch(`${path}?${queryOf(query)}`, {
    method,
    body: body && JSON.stringify(body),
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal: AbortSignal.timeout(seconds * 1000),
  }).catch(() => {
    throw new ApiError(0, { error: "The server does not answer." });
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok || answer === null) throw new ApiError(response.status, answer);
  return answer;
}

const readers = new Set();

/** Read again all that is on the page. Resolves once all but the seldom-read parts have their answers. */
export const reload = () => Promise.all([...readers].map((reader) => reader()));

/**
 * Calls `read` now and then `every` so many seconds, and gives `{ data, error, at, stale }`.
 *
 * The result belongs to this `name`, and is empty again when that changes. To show the last answer meanwhile,
 * give in `keep` whom it is about: it then stays for as long as that is the same.
 * Data outlives an outage, as stale, but no other error. With no name, nothing is read.
 */
export function usePolled(name, read, { every = POLL_SECONDS, keep, delay = 0 } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (!name) return;
    let latest = 0; // answers can overtake each other, and only the last request's may be shown
    let timer = setTimeout(load, delay * 1000);
    async function load() {
      const turn = ++latest;
      clearTimeout(timer);
      if (document.hidden) return (timer = setTimeout(load, 250));
      const { data, error } = await read().then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (turn !== latest) return;
      const fresh = { name, keep, data, error, at: data && Date.now() / 1000 };
      setState((old) => (error?.outage && old.name === name ? { ...old, error } : fresh));
      timer = setTimeout(load, 1000 * (error?.outage ? POLL_SECONDS : every));
    }
    const reader = () => (every > POLL_SECONDS ? void load() : load());
    readers.add(reader);
    return () => {
      latest++;
      clearTimeout(timer);
      readers.delete(reader);
    };
  }, [name, every]);
  if (!name || (state.name !== name && !(keep && state.keep === keep))) return {};
  const late = Date.now() / 1000 > state.at + every + GRACE_SECONDS;
  return { ...state, stale: Boolean(state.data && (state.error || late)) };
}

/** `usePolled` for one route. With a `body`, it is a POST that changes nothing. */
export function useData(path, query = {}, { body, ...options } = {}) {
  const read = () => call(body ? "POST" : "GET", path, query, { body });
  return usePolled(path && JSON.stringify([path, query, body]), read, options);
}

/** `useData` for a list of items, with their titles. It is not counted as served. */
export const useList = (path, query, options) => useData(path, { details: true, preview: true, ...query }, options);
