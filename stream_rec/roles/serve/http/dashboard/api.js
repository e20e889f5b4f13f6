// Calls to the server, with the key if one was given.

const STORED = "stream-rec-key";
const TIMEOUT_MS = 15000;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(STORED) !== null;
export const setKey = (key) => sessionStorage.setItem(STORED, key);

export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`, {});

export const post = (path, body) =>
  call(`${path}?wait=true`, { method: "POST", body: JSON.stringify(body) }, { "Content-Type": "application/json" });

async function call(url, options, given = {}) {
  const headers = new Headers(given);
  try {
    if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(STORED)}`);
  } catch {
    throw new ApiError(401, "A header cannot hold this key.");
  }
  const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new ApiError(0, "The server does not answer.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok || body === null) throw new ApiError(response.status, body?.error ?? `HTTP ${response.status}`);
  return body;
}
