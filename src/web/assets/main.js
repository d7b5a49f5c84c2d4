// Wires the frame up. Every address serves the same page with no data, and this script fetches the rest.

import { comment, filter, hasUnsentText, mayLeave, press } from "./forms.js";
import { onKey } from "./keys.js";
import { listen } from "./live.js";
import { clear, complain, go, loadWhole, main, show, stay } from "./page.js";
import { begin, signIn, signOut } from "./session.js";

const signInForm = document.getElementById("sign-in");

function setSignedIn(isSignedIn) {
  document.body.classList.toggle("signed-in", isSignedIn);
  signInForm.hidden = isSignedIn;
  signInForm.reset();
}

addEventListener("signed-in", () => {
  setSignedIn(true);
  show();
  listen();
});

addEventListener("signed-out", () => {
  setSignedIn(false);
  clear();
  document.getElementById("count").textContent = "";
  document.getElementById("code").focus();
});

function follow(event, link) {
  const isPlainClick = event.button === 0 && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!isPlainClick || link.target || link.origin !== location.origin) return;
  event.preventDefault();
  if (link.matches(".skip")) main.focus();
  else if (mayLeave()) go(link.href);
}

addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("a[href]");
  if (link) follow(event, link);
  else if (target.matches("button.number")) comment(target.closest(".line"));
  else if (target.matches(".expand")) loadWhole(target.closest(".whole"));
  else if (target.id === "sign-out") signOut().catch(complain);
});

addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  event.preventDefault();
  if (form === signInForm) signIn(form.elements.code.value, form.elements.remember.checked).catch(complain);
  else if (form.matches("[data-acts]")) press(form, submitter);
  else if (mayLeave()) filter(form);
});

// This event does not bubble.
addEventListener("toggle", ({ target }) => target.open && loadWhole(target.querySelector(":scope > .whole")), true);
addEventListener("keydown", onKey);
addEventListener("popstate", () => (mayLeave() ? show() : stay()));
addEventListener("beforeunload", (event) => hasUnsentText() && event.preventDefault());
history.scrollRestoration = "manual";
begin();
