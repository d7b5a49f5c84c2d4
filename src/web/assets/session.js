// The secret, and the requests that carry it.
//
// A browser writes both of its storages into its profile, which an agent may be able to read. So unless the operator
// asks to stay signed in, only half of the secret goes there. The other half is the window's name, which lasts through
// a reload and is never written down. A new tab gets the secret from one that is open.

const KEY = "yog-secret";
const OTHER_TABS_MS = 300;

const tabs = new BroadcastChannel(KEY);
let secret = localStorage.getItem(KEY) ?? fromHalves();

export class SignedOut extends Error {}

function fromHalves() {
  const stored = sessionStorage.getItem(KEY);
  return stored && window.name ? window.name + stored : null;
}

function keepInTab(value) {
  secret = value;
  window.name = value.slice(0, value.length / 2);
  sessionStorage.setItem(KEY, value.slice(value.length / 2));
}

function forget() {
  if (localStorage.getItem(KEY) === secret) localStorage.removeItem(KEY);
  sessionStorage.removeItem(KEY);
  window.name = "";
  secret = null;
  dispatchEvent(new Event("signed-out"));
}

tabs.addEventListener("message", ({ data }) => {
  if (data.asks && secret) tabs.postMessage({ secret });
  if (data.secret && !secret) {
    keepInTab(data.secret);
    dispatchEvent(new Event("signed-in"));
  }
});

/** Sends the event `signed-in` or `signed-out`, once it is known which holds. */
export function begin() {
  if (secret) return dispatchEvent(new Event("signed-in"));
  tabs.postMessage({ asks: true });
  setTimeout(() => secret || dispatchEvent(new Event("signed-out")), OTHER_TABS_MS);
}

export function isSignedIn() {
  return secret !== null;
}

export async function signIn(code, remember) {
  const response = await fetch("/sign-in", { method: "POST", body: code });
  if (!response.ok) throw new Error(await response.text());
  keepInTab(await response.text());
  if (remember) localStorage.setItem(KEY, secret);
  tabs.postMessage({ secret });
  dispatchEvent(new Event("signed-in"));
}

export async function signOut() {
  await request("/sign-out", { method: "POST" });
  forget();
}

/** Fetches an address of yog's own. If that fails, the error has yog's words for why. */
export async function request(address, options = {}) {
  const [url, sent] = [new URL(address, location.href), secret];
  if (url.origin !== location.origin) throw new Error(`${url.origin} is not yog's`);
  if (!sent) throw new SignedOut();
  const headers = { Accept: "text/html", ...options.headers, Authorization: `Bearer ${sent}` };
  const response = await fetch(url, { ...options, headers });
  if (response.status === 401) {
    if (secret === sent) forget();
    throw new SignedOut();
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}
