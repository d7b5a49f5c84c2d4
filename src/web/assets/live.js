// Keeps the page up to date. It reads server-sent events by hand, since an EventSource cannot send the secret.

import { main, refresh } from "./page.js";
import { isSignedIn, request } from "./session.js";

const LEAST_PAUSE_MS = 150;
const OFTEN_MS = 500;
const RETRY_MS = 1500;

const offline = document.getElementById("offline");
let connection;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns a function that has `work` run soon. It rests for three times as long as it runs. */
function paced(work) {
  let [isWanted, isRunning] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      const began = performance.now();
      // A lost connection shows by itself, and what is gone stays as it was last seen.
      await work().catch(() => {});
      await sleep(Math.max(LEAST_PAUSE_MS, 3 * (performance.now() - began)));
    }
    isRunning = false;
  };
}

const update = paced(async () => {
  // A page that is on its way may have been made before the change.
  while (main.hasAttribute("aria-busy")) await sleep(LEAST_PAUSE_MS);
  if ("watch" in main.dataset || "often" in main.dataset) await refresh();
});

const count = paced(async () => {
  const { attention } = await (await request("/status")).json();
  document.getElementById("count").textContent = attention || "";
});

function hear(words) {
  const watched = main.dataset.watch?.split(" ") ?? [];
  const isWatched = words.some((word) => watched.includes(word));
  if (isWatched || words[0] === "all" || main.hasAttribute("aria-busy")) update();
  if (["agent", "all"].includes(words[0])) count();
}

async function read(signal) {
  const response = await request("/events", { headers: { Accept: "text/event-stream" }, signal });
  offline.hidden = true;
  hear(["all"]);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) hear(line.split(" ").slice(1));
  }
}

/** Listens while the tab is shown. A browser has only six connections for all the tabs of one address. */
export async function listen() {
  connection?.abort();
  connection = new AbortController();
  const { signal } = connection;
  while (!signal.aborted && !document.hidden && isSignedIn()) {
    try {
      await read(signal);
    } catch {
      if (signal.aborted) return;
      offline.hidden = !isSignedIn();
      await sleep(RETRY_MS);
    }
  }
}

document.addEventListener("visibilitychange", listen);
setInterval(() => "often" in main.dataset && !document.hidden && update(), OFTEN_MS);
