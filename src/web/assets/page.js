// Fetching a page into the frame, and the parts of it that come only when they are wanted.

import { morph } from "./morph.js";
import { request, SignedOut } from "./session.js";

/** How long the answers cannot be pressed after they have moved. A press in that time was meant for another. */
const SETTLING_MS = 600;
const TOAST_MS = 6000;

export const main = document.getElementById("main");
const toast = document.getElementById("toast");
const outdated = document.getElementById("outdated");
/** Counts the pages shown, so that a slow answer for an earlier one is dropped. */
let visit = 0;
let shownAddress;
let toastTimer;
let settlingTimer;

export function say(text, isBad = false) {
  toast.textContent = text;
  toast.classList.toggle("bad", isBad);
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(
    () => {
      toast.hidden = true;
    },
    TOAST_MS + 40 * text.length,
  );
}

export function complain(error) {
  if (!(error instanceof SignedOut)) say(inWords(error), true);
}

function inWords(error) {
  return error instanceof TypeError ? "yog's web view does not answer. Is it still on?" : error.message;
}

async function fetched(address) {
  const response = await request(address);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

export function clear() {
  visit += 1;
  main.replaceChildren();
  for (const name of Object.keys(main.dataset)) delete main.dataset[name];
  document.title = "yog";
  outdated.hidden = true;
}

/** Shows the page of the window's address. */
export async function show() {
  visit += 1;
  const own = visit;
  shownAddress = location.href;
  main.setAttribute("aria-busy", "true");
  const page = await fetched(location.href).catch((error) => error);
  if (own !== visit) return;
  clear();
  main.removeAttribute("aria-busy");
  if (page instanceof Error) return showFailure(page);
  take(page);
  for (const link of document.querySelectorAll("#bar nav a")) {
    link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
  }
  for (const link of document.querySelectorAll("nav a[aria-current]")) link.scrollIntoView({ inline: "nearest" });
  main.focus({ preventScroll: true });
  scrollToPlace();
}

function showFailure(error) {
  if (error instanceof SignedOut) return;
  const text = document.createElement("p");
  text.className = "nothing";
  text.textContent = inWords(error);
  main.append(text);
}

function take(page) {
  document.title = page.title;
  morph(main, page.getElementById("main"));
  for (const image of main.querySelectorAll("img[data-src]:not([data-loaded])")) images.observe(image);
}

function scrollToPlace() {
  const target = location.hash && document.getElementById(location.hash.slice(1));
  if (history.state?.scrolled) return scrollTo(0, history.state.scrolled);
  if (!target) return scrollTo(0, "end" in main.dataset ? document.body.scrollHeight : 0);
  if (target instanceof HTMLDetailsElement) target.open = true;
  target.classList.add("target");
  target.scrollIntoView({ block: "center" });
}

export function go(address) {
  history.replaceState({ scrolled: scrollY }, "");
  history.pushState(null, "", address);
  return show();
}

/** Takes back a move in the history, which a browser tells of only once it is made. */
export function stay() {
  history.pushState(null, "", shownAddress);
}

/** Brings the page up to date in place. One that must hold still only says that it is outdated. */
export async function refresh() {
  if (!outdated.hidden) return;
  const own = visit;
  const page = await fetched(main.dataset.refresh ?? location.href);
  if (own !== visit || main.hasAttribute("aria-busy")) return;
  if ("offered" in main.dataset) {
    outdated.hidden = main.dataset.offered === page.getElementById("main").dataset.offered;
    return;
  }
  const follows = "end" in main.dataset && scrollY + innerHeight > document.body.scrollHeight - 60;
  const before = answers();
  take(page);
  if (follows) scrollTo(0, document.body.scrollHeight);
  if (!answers().startsWith(before)) settle();
}

function answers() {
  return [...main.querySelectorAll(".matter")].map(({ id }) => `${id}\n`).join("");
}

export function isSettling() {
  return document.body.classList.contains("settling");
}

function settle() {
  document.body.classList.add("settling");
  clearTimeout(settlingTimer);
  settlingTimer = setTimeout(() => document.body.classList.remove("settling"), SETTLING_MS);
}

/** Replaces the start of something long with the whole of it. */
export async function loadWhole(place) {
  if (!place?.dataset.src || "loaded" in place.dataset) return;
  place.dataset.loaded = "";
  try {
    place.replaceChildren(...(await fetched(place.dataset.src)).body.childNodes);
  } catch (error) {
    delete place.dataset.loaded;
    complain(error);
  }
}

async function loadImage(image) {
  images.unobserve(image);
  image.dataset.loaded = "";
  try {
    image.src = URL.createObjectURL(await (await request(image.dataset.src)).blob());
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
  } catch {
    image.replaceWith(`${image.alt} cannot be shown`);
  }
}

const images = new IntersectionObserver((entries) => {
  for (const entry of entries) if (entry.isIntersecting) loadImage(entry.target);
});
