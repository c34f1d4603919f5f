// Changes a page into a newer one without disturbing its reader.
/* global Element */
import { edited } from "./forms.js";

/** @param {Node} node Nodes with one key stand for the same thing, in their order. */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/** @param {Node} node */
function holdsTyping(node) {
  if (!(node instanceof Element)) return false;
  return [node, ...node.querySelectorAll("form")].some((form) => edited.has(form));
}

/**
 * Makes `old` look like `fresh` and keeps its nodes, and so their focus, scroll and values.
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (edited.has(old)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "data-moved" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of old.childNodes) {
    unused.set(keyOf(child), [...(unused.get(keyOf(child)) ?? []), child]);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(keyOf(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  const gone = new Set([...unused.values()].flat());
  for (const child of gone) {
    if (!holdsTyping(child)) child.remove();
    else if (child instanceof Element) child.classList.add("stale");
  }
  let place = old.firstChild;
  for (const child of wanted) {
    while (place && gone.has(place)) place = place.nextSibling;
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}
