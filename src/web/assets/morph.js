// Brings what is shown up to date in place, so that the focus, a selection and what is typed or opened all stay.

/** Gives `shown` the attributes and the children of `fresh`. */
export function morph(shown, fresh) {
  for (const { name } of [...shown.attributes]) {
    if (!fresh.hasAttribute(name) && !isSetInBrowser(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value && !isSetInBrowser(name)) shown.setAttribute(name, value);
  }
  if (shown.localName !== "textarea" && !shown.hasAttribute("data-loaded")) morphChildren(shown, fresh);
}

/** These attributes say what has been opened or loaded in this tab, which a fresh page does not know. */
function isSetInBrowser(attribute) {
  return ["open", "src", "data-loaded"].includes(attribute);
}

function morphChildren(shown, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const unused = new Map();
  for (const child of [...shown.childNodes]) {
    const key = keyOf(child);
    if (!keys.has(key)) child.remove();
    else if (unused.has(key)) unused.get(key).push(child);
    else unused.set(key, [child]);
  }
  const pairs = wanted.map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();

  let next = shown.firstChild;
  for (const [old, child] of pairs) {
    if (old && old === next) next = next.nextSibling;
    else shown.insertBefore(old ?? child, next);
    if (old instanceof Element) morph(old, child);
    else if (old && old.data !== child.data) old.data = child.data;
  }
}

/** A button is known by its label, so that the one with the focus never turns into another. */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const label = node.localName === "button" ? node.textContent : "";
  return [node.localName, node.id, node.dataset.src, label].join(" ");
}
