// The keyboard. Tab and Enter reach everything but a diff's lines, which j and k do.

import { main } from "./page.js";

function move(step) {
  const items = [...main.querySelectorAll(".item, button.number")].filter((item) => item.checkVisibility());
  const at = items.findLastIndex((item) => item.contains(document.activeElement));
  const next = at < 0 ? items.find((item) => item.getBoundingClientRect().top > 0) : items[at + step];
  next?.focus();
  next?.scrollIntoView({ block: "nearest" });
}

function inField(event, field) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && field.form?.matches("[data-acts]")) {
    event.preventDefault();
    field.form.requestSubmit(field.form.querySelector("button[value]"));
  } else if (event.key === "Escape") {
    const line = field.matches(".comment") ? field.previousElementSibling.querySelector(".number") : null;
    if (line && !field.value.trim()) field.remove();
    (line ?? main).focus({ preventScroll: true });
  }
}

export function onKey(event) {
  const { key, target } = event;
  if (target.matches("input, textarea")) return inField(event, target);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "/") document.querySelector("#find input").focus();
  else if (key === "m") main.querySelector("textarea[name=text]")?.focus();
  else if (/^[1-7]$/.test(key)) document.querySelectorAll("#bar nav a")[key - 1].click();
  else if (key === "Enter" && target.matches(".item:not(summary)")) target.querySelector("a.open")?.click();
  else return;
  event.preventDefault();
}
