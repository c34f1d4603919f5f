// Keeps a page up to date without disturbing its reader. Every page also works without this.
/* global document, window, DOMParser, Element, HTMLElement, HTMLFormElement, HTMLTextAreaElement */

const LONGEST_PAUSE = 30_000;
/** A page that is slow to make is asked for less often, so it takes a fifth of the time at most. */
const REST = 4;
/** How long it takes a person to notice that a button is not the one they aimed at, in ms. */
const NOTICING = 1_000;
/** A hand that rests on a mouse moves it by fewer pixels than this. */
const TREMOR = 8;
/** The buttons that change something. */
const ACTING = "form[method=post] button";
const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

/** @type {WeakSet<Element>} The forms that someone has typed in. */
const edited = new WeakSet();

/** @param {ParentNode} root */
function localizeTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const year = at.getFullYear() === new Date().getFullYear() ? "" : `${at.getFullYear()} `;
    time.textContent = year + CLOCK.format(at);
  }
}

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
function morph(old, fresh) {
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

function placesOfButtons() {
  const place = (/** @type {DOMRect} */ { x, y }) => `${Math.round(x)} ${Math.round(y)}`;
  const buttons = [...document.querySelectorAll(ACTING)];
  return new Map(buttons.map((button) => [button, place(button.getBoundingClientRect())]));
}

/** @type {WeakMap<Element, number>} The timer that frees a button which has moved. */
const freeing = new WeakMap();

/**
 * A button that an update adds or moves must not take a click that is on its way to another.
 * @param {Map<Element, string>} before
 */
function holdMovedButtons(before) {
  for (const [button, place] of placesOfButtons()) {
    if (before.get(button) === place) continue;
    const free = () => button.removeAttribute("data-moved");
    button.setAttribute("data-moved", "");
    window.clearTimeout(freeing.get(button));
    freeing.set(button, window.setTimeout(free, NOTICING));
  }
}

/**
 * A page that loads under a resting pointer must not take the clicks meant for the page before it.
 * Its buttons are held until the pointer moves, or until the clicking has stopped for a while.
 */
function holdButtonsUntilAimedAt() {
  const { dataset } = document.documentElement;
  /** @type {[number, number] | null} Where the pointer was when this page was shown. */
  let resting = null;
  let timer = 0;
  const free = () => (dataset.buttons = "free");
  const hold = () => {
    dataset.buttons = "held";
    window.clearTimeout(timer);
    timer = window.setTimeout(free, NOTICING);
  };
  const show = () => {
    resting = JSON.parse(window.sessionStorage.getItem("pointer") ?? "null");
    if (resting) hold();
    else free();
  };
  /** @param {PointerEvent} event */
  const follow = ({ type, clientX: x, clientY: y }) => {
    window.sessionStorage.setItem("pointer", JSON.stringify([x, y]));
    if (!resting || dataset.buttons !== "held") return;
    if (Math.hypot(x - resting[0], y - resting[1]) > TREMOR) free();
    else if (type === "pointerdown") hold();
  };
  show();
  window.addEventListener("pageshow", ({ persisted }) => persisted && show());
  document.addEventListener("pointermove", follow);
  document.addEventListener("pointerdown", follow);
}

/** One gesture acts once: not again by the rest of a double click, or by a key that is held down. */
function ignoreRepeats() {
  document.addEventListener("click", (event) => {
    const { target, detail: clicks } = event;
    if (clicks > 1 && target instanceof Element && target.closest(ACTING)) event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    const { target, key, repeat } = event;
    const sends = target instanceof Element && !(target instanceof HTMLTextAreaElement);
    if (repeat && key === "Enter" && sends && target.closest("form")) event.preventDefault();
  });
}

/** @param {string} text */
function report(text) {
  const line = document.getElementById("connection");
  if (line && line.textContent !== text) line.textContent = text;
}

/**
 * @param {HTMLElement} main
 * @returns {Promise<boolean>} Whether the page is now up to date.
 */
async function refresh(main) {
  const reply = await fetch(window.location.href, { redirect: "manual" });
  if (reply.type === "opaqueredirect") {
    report("Updates have stopped, because the session has ended. Reload to sign in.");
    return false;
  }
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!reply.ok || !fresh) {
    const why = page.querySelector("[role=alert]")?.textContent ?? `status ${reply.status}`;
    report(`Updates are held up: ${why}`);
    return false;
  }
  const focused = document.activeElement;
  localizeTimes(fresh);
  const before = placesOfButtons();
  morph(main, fresh);
  holdMovedButtons(before);
  // Only a node that had to move has lost its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  document.title = page.title;
  report("");
  return true;
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

/** @param {HTMLElement} main */
async function keepFresh(main) {
  let pause = 0;
  while (main.dataset.refresh) {
    pause = Math.min(Math.max(pause, Number(main.dataset.refresh)), LONGEST_PAUSE);
    await new Promise((wake) => setTimeout(wake, pause));
    await untilVisible();
    const began = performance.now();
    const isFresh = await refresh(main).catch(() => {
      report("Updates are held up: the server does not answer.");
      return false;
    });
    pause = isFresh ? (performance.now() - began) * REST : pause * 2;
  }
}

/** A second click while the first is on its way would fork twice. */
function sendFormsOnce() {
  const patience = 5_000;
  /** @type {WeakMap<Element, number>} */
  const sent = new WeakMap();
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
    if (Date.now() - (sent.get(form) ?? 0) < patience) event.preventDefault();
    else sent.set(form, Date.now());
  });
}

/** Scrolls a large graph to the step that matters. */
function showWhatMatters() {
  const canvas = document.querySelector(".canvas");
  const steps = ["[aria-current]", ".bad", ".asking", ".busy", ".shape"];
  const step = steps.map((selector) => canvas?.querySelector(selector)).find(Boolean);
  if (!canvas || !step) return;
  const [frame, box] = [canvas.getBoundingClientRect(), step.getBoundingClientRect()];
  canvas.scrollBy(
    box.left - frame.left - (frame.width - box.width) / 2,
    box.bottom > frame.bottom ? box.top - frame.top - frame.height / 2 : 0,
  );
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form) edited.add(form);
});
document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.removeAttribute("open");
  menu.querySelector("summary")?.focus();
});
localizeTimes(document);
sendFormsOnce();
ignoreRepeats();
showWhatMatters();
const content = document.querySelector("main");
if (content) keepFresh(content);
holdButtonsUntilAimedAt();
