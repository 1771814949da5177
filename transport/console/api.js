// Calls the server's HTTP API. The login is a token in this tab's storage, and never a cookie.

/** @typedef {Record<string, string | number | boolean | undefined>} Params */
/** @typedef {{ accessToken: string, username: string, globalAdmin: boolean }} Login */

const RECONNECT_MS = 2000;

/** Its `change` event says that the user has logged in or out, or needs to log in. */
export const session = new (class extends EventTarget {
  /** Whether the server has asked for a login. */
  isWanted = false;

  /** @returns {Login | null} */
  get login() {
    return JSON.parse(sessionStorage.getItem("login") ?? "null");
  }

  /** @param {Login | null} login */
  set login(login) {
    sessionStorage.setItem("login", JSON.stringify(login));
    this.dispatchEvent(new Event("change"));
  }
})();

/**
 * @param {string} method
 * @param {string} path What follows `/nacos`.
 * @param {Params} params
 * @returns {Promise<any>} The answer, without the envelope of v2 and v3.
 */
export async function call(method, path, params = {}) {
  const answer = await read(await send(method, path, params));
  return /^\/v[23]\//.test(path) ? answer.data : answer;
}

/**
 * Calls `onEvents` whenever the history grows, and `onState` with whether the stream is open.
 * `EventSource` would need the token in the URL.
 * @param {Params} params
 * @param {AbortSignal} signal
 * @param {{ onEvents: () => void, onState: (isLive: boolean) => void }} handlers
 */
export async function follow(params, signal, { onEvents, onState }) {
  while (!signal.aborted) {
    try {
      const response = await send("GET", "/rollcall/history/follow", params, signal);
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      onState(true);
      // Something may have happened before the stream opened.
      onEvents();
      for (let chunk; (chunk = await reader?.read()) && !chunk.done;) {
        if (!/^id: \d+\s*$/.test(chunk.value)) onEvents();
      }
    } catch {
      // The page shows that it is not live, and its own calls show why.
    }
    onState(false);
    await pause(RECONNECT_MS);
  }
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} [signal]
 */
async function send(method, path, params, signal) {
  const form = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined) form.set(name, String(value));
  }
  const { login } = session;
  const response = await fetch(`/nacos${path}${method === "GET" ? `?${form}` : ""}`, {
    method,
    body: method === "GET" ? undefined : form,
    headers: login ? { Authorization: `Bearer ${login.accessToken}` } : {},
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;

  const answer = await read(response);
  const message = answer.data ?? answer.message ?? answer;
  if (/^(user not found|token \w+)!$/.test(message)) {
    if (path.endsWith("/login")) throw new Error("The user name or password is wrong.");
    if (!session.isWanted) {
      session.isWanted = true;
      session.login = null;
    }
  }
  throw new Error(message === "authorization failed!" ? "You lack the permission." : message);
}

/** @param {Response} response */
function read(response) {
  return response.headers.get("Content-Type") === "application/json"
    ? response.json()
    : response.text();
}
