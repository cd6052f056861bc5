// Calls the public API. Paths are relative, so the console also works behind a proxy's prefix.

const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  // The status is 0 if no answer came.
  constructor(status, message) {
    super(message);
    this.status = status;
    this.isTransient = status === 0 || status === 408 || status === 429 || status >= 500;
  }
}

export const storedKey = () => sessionStorage.getItem("key");
export const storeKey = (key) => sessionStorage.setItem("key", key);
export const path = (...parts) => parts.map(encodeURIComponent).join("/");

// Returns the answer, or null for a 202, which says that it is still being worked out.
export async function call(where, query = {}, body = undefined, { method = body ? "POST" : "GET", key = storedKey() } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const headers = {};
  if (key) headers.Authorization = `Bearer ${key}`;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  let response, answer;
  try {
    response = await fetch(`${where}?${new URLSearchParams(given)}`, options);
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    answer = await (isJson ? response.json() : response.text());
  } catch {
    throw new ApiError(0, "The service cannot be reached.");
  }
  if (!response.ok) {
    const reason = answer.error?.message ?? `the service answered ${response.status}`;
    throw new ApiError(response.status, reason[0].toUpperCase() + reason.slice(1).replace(/\.?$/, "."));
  }
  return response.status === 202 ? null : answer;
}
