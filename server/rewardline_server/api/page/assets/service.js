// Calls to the service.

// Without the credentials that the address may hold: `fetch` refuses those, and the browser resends them itself.
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");
const TIMEOUT_MS = 4000;

// A mistake in the form. `path` names its place in the request, as in `rewards[0].limit`.
class FieldError extends Error {
  constructor(message, path) {
    super(message);
    this.path = path;
  }
}

async function call(path, options) {
  const response = await fetch(BASE + path, options);
  if (response.ok) return response.text();
  const { error } = await response.json().catch(() => ({}));
  if (error?.field) throw new FieldError(error.message, error.field);
  throw new Error(error?.message ?? `The service answered with HTTP ${response.status}.`);
}

const get = (path) => call(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
// What is tried here is no part of a run, so a service that records must not keep it.
const HEADERS = { "content-type": "application/json", "x-rewardline-record": "no" };
const post = (path, body, signal) => call(path, { method: "POST", headers: HEADERS, body, signal });

// For showing only: each number keeps its digits, where a JavaScript number would round 2**60 and shorten 2.0.
const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value,
  );
