// Talking to the device.

// Teaching, reviewing and setting up are of one camera: the first, unless the address names another.
export const chosenCamera = new URLSearchParams(location.search).get("camera");
export const apiOf = (camera) => (camera ? `cameras/${encodeURIComponent(camera)}/api/` : "api/");
export const API = apiOf(chosenCamera);
export const SITE_API = apiOf(null);

// With `seconds`, a device that takes longer counts as not answering.
export async function ask(method, path, body, { headers = {}, seconds = 0, api = API } = {}) {
  if (body && !(body instanceof FormData)) {
    body = JSON.stringify(body);
    headers = { "Content-Type": "application/json" };
  }
  const signal = seconds ? AbortSignal.timeout(1000 * seconds) : undefined;
  const response = await fetch(api + path, { method, body, headers, signal }).catch(() => {
    throw new Error("The device does not answer.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(detail ?? "The device could not do that. Its log says why."), { status: response.status });
  }
  return response;
}

export const read = async (path, { seconds = 60, api = API } = {}) => (await ask("GET", path, null, { seconds, api })).json();
export const post = async (path, body, api = API) => (await ask("POST", path, body, { api })).json();

export function formOf(pairs) {
  const form = new FormData();
  for (const [key, value] of pairs) form.append(key, value);
  return form;
}

export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
