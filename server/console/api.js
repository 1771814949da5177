// Calls the server's HTTP API. The login is a token in this tab's storage, and never a cookie.

/** @typedef {Record<string, string | number | boolean | undefined>} Params */
/** @typedef {{ accessToken: string, username: string, globalAdmin: boolean }} Login */

const REST_MS = 1000;
/** The server's context path as the browser sees it, with a trailing slash. */
const ROOT = new URL("../..", import.meta.url);

/** The user's login. It fires `change` when the user has logged in or out, or needs to log in. */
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
 * @param {string} path What follows the context path.
 * @param {Params} params
 * @returns {Promise<any>} The answer, without the envelope of v2 and v3.
 */
export async function call(method, path, params = {}) {
  const answer = await read(await send(method, path, params));
  return /^\/v[23]\//.test(path) ? answer.data : answer;
}

/**
 * Calls `refresh` whenever the history has new events, and tells `onState` whether it is connected.
 *
 * A stream is closed at its first event, and at most one is opened each second. So a burst of
 * events costs the server no more than a slow series of them. A hidden tab holds no connection.
 * @param {Params} params
 * @param {AbortSignal} signal
 * @param {{ refresh: () => Promise<unknown>, onState: (isLive: boolean) => void }} handlers
 */
export async function follow(params, signal, { refresh, onState }) {
  while (!signal.aborted) {
    const [round, rest] = [new AbortController(), pause(REST_MS)];
    const ended = AbortSignal.any([signal, round.signal]);
    document.addEventListener("visibilitychange", () => round.abort(), { signal: ended });
    try {
      if (!document.hidden) {
        // This does not use `EventSource`, which could send the token only in the URL.
        const response = await send("GET", "/rollcall/history/follow", params, ended);
        const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
        onState(true);
        await refresh();
        while (/^id: \S+\s*$/.test((await reader?.read())?.value ?? ""));
      }
    } catch {
      if (!ended.aborted) onState(false);
    }
    round.abort();
    await rest;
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
  const response = await fetch(new URL(`.${path}${method === "GET" ? `?${form}` : ""}`, ROOT), {
    method,
    body: method === "GET" ? undefined : form,
    headers: {
      // A page of another site cannot send this header, so it identifies the console to the server.
      "X-Rollcall-Console": "1",
      ...(login && { Authorization: `Bearer ${login.accessToken}` }),
    },
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;

  const answer = await read(response);
  const message = answer.data ?? answer.message ?? answer;
  if (/^(user not found|token \w+)!$|log in again$/.test(message)) {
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
