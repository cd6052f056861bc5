// Calls the public API. Paths are relative, so the console also works behind a proxy's prefix.

const PATIENCE = 15_000; // ms

export const access = new EventTarget(); // says "refused" when a key is needed

export function useKey(key) {
  sessionStorage.setItem("key", key);
}

export function path(...parts) {
  return parts.map(encodeURIComponent).join("/");
}

export async function call(where, query = {}, body = undefined) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const key = sessionStorage.getItem("key");
  let response;
  try {
    response = await fetch(`${where}?${new URLSearchParams(given)}`, {
      method: body ? "POST" : "GET",
      headers: { ...(key && { Authorization: `Bearer ${key}` }), ...(body && { "Content-Type": "application/json" }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE),
    });
  } catch {
    throw new Error("The service cannot be reached.");
  }
  if (response.status === 401) access.dispatchEvent(new CustomEvent("refused", { detail: { hadKey: Boolean(key) } }));
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = await (isJson ? response.json() : response.text());
  if (!response.ok) throw new Error(`The service answered ${response.status}: ${answer.error?.message ?? response.statusText}`);
  return answer;
}
