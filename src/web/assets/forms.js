// The buttons that act, and comments on the lines of a diff.

import { complain, go, isSettling, main, refresh, say, show } from "./page.js";
import { request } from "./session.js";

const sending = new WeakSet();

/** Opens a box for a comment under a line, or goes to the one that is there. */
export function comment(line) {
  if (!line.nextElementSibling?.matches(".comment")) {
    const box = document.createElement("textarea");
    box.className = "comment";
    box.rows = 2;
    box.placeholder = box.ariaLabel = `A comment on line ${line.querySelector(".number").textContent}`;
    line.after(box);
  }
  line.nextElementSibling.focus();
}

function commentsIn(place) {
  const written = [...place.querySelectorAll("textarea.comment")].filter((box) => box.value.trim());
  return written.map(({ value, previousElementSibling: line }) => ({
    path: line.closest(".diff").dataset.path,
    line: Number(line.querySelector(".number").textContent),
    removed: line.matches(".removed"),
    code: line.querySelector("code").textContent,
    text: value,
  }));
}

export function hasUnsentText() {
  return [...main.querySelectorAll("textarea")].some((box) => box.value.trim());
}

export function mayLeave() {
  return !hasUnsentText() || confirm("What you have typed here is not sent. Leave it?");
}

export async function press(form, button) {
  const act = JSON.parse(button.value);
  if (sending.has(form) || (form.closest(".matter") && isSettling())) return;
  if (form.id === "review" && !act.steer && !mayLeave()) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;

  const id = `web-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
  const body = JSON.stringify({ act, id, text: form.elements.text?.value, comments: commentsIn(form) });
  sending.add(form);
  try {
    const response = await request("/act", { method: "POST", headers: { "Content-Type": "application/json" }, body });
    const { said, next } = await response.json();
    say(said);
    if (act.steer?.how !== "stop") form.reset();
    if (next) await go(next);
    else await ("offered" in main.dataset ? show() : refresh());
  } catch (error) {
    complain(error);
  } finally {
    sending.delete(form);
  }
}

/** Goes to the address that a form of filters makes, without its empty fields. */
export function filter(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  return go(`${form.getAttribute("action")}?${query}`);
}
