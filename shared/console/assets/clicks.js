// Keeps a click or a key from acting on a button that it was not meant for.
/* global document, window, Element, HTMLTextAreaElement */

/** How long it takes a person to notice that a button is not the one they aimed at, in ms. */
const NOTICING = 1_000;
/** A hand that rests on a mouse moves it by fewer pixels than this. */
const TREMOR = 8;
/** The buttons that change something. */
const ACTING = "form[method=post] button";

export function placesOfButtons() {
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
export function holdMovedButtons(before) {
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
export function holdButtonsUntilAimedAt() {
  const { dataset } = document.documentElement;
  /** @type {[number, number] | null} Where the pointer was when this page was shown. */
  const resting = JSON.parse(window.sessionStorage.getItem("pointer") ?? "null");
  let timer = 0;
  const free = () => (dataset.buttons = "free");
  const hold = () => {
    dataset.buttons = "held";
    window.clearTimeout(timer);
    timer = window.setTimeout(free, NOTICING);
  };
  /** @param {PointerEvent} event */
  const follow = ({ type, clientX: x, clientY: y }) => {
    window.sessionStorage.setItem("pointer", JSON.stringify([x, y]));
    if (!resting || dataset.buttons !== "held") return;
    if (Math.hypot(x - resting[0], y - resting[1]) > TREMOR) free();
    else if (type === "pointerdown") hold();
  };
  if (resting) hold();
  else free();
  document.addEventListener("pointermove", follow);
  document.addEventListener("pointerdown", follow);
}

/** One gesture acts once: not again by the rest of a double click, or by a key that is held down. */
export function ignoreRepeats() {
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
