// Keeps a page up to date without disturbing its reader. Every page also works without this.
/* global document, window, DOMParser, HTMLElement */
import { holdButtonsUntilAimedAt, holdMovedButtons, ignoreRepeats, placesOfButtons } from "./clicks.js";
import { reasonIn, restoreDrafts, takeOverForms } from "./forms.js";
import { morph } from "./morph.js";

const LONGEST_PAUSE = 30_000;
/** A page that is slow to make is asked for less often, so it takes a fifth of the time at most. */
const REST = 4;
const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

/** @param {ParentNode} root */
function localizeTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const year = at.getFullYear() === new Date().getFullYear() ? "" : `${at.getFullYear()} `;
    time.textContent = year + CLOCK.format(at);
  }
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
  const html = await reply.text();
  const page = new DOMParser().parseFromString(html, "text/html");
  const fresh = page.querySelector("main");
  if (!reply.ok || !fresh) {
    report(`Updates are held up: ${reasonIn(html) ?? `status ${reply.status}`}`);
    return false;
  }
  if (page.body.dataset.who !== document.body.dataset.who) {
    window.location.reload();
    return false;
  }
  const focused = document.activeElement;
  localizeTimes(fresh);
  const before = placesOfButtons();
  morph(main, fresh);
  restoreDrafts();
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

/** All tabs share one session, so a sign-in in one of them changes who the others are. */
function followSignIns() {
  const { who } = document.body.dataset;
  const tabs = new window.BroadcastChannel(new URL(".", import.meta.url).href);
  if (!who) return;
  tabs.postMessage(who);
  tabs.onmessage = ({ data }) => data !== who && window.location.reload();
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

document.addEventListener("keydown", ({ key }) => {
  const menu = key === "Escape" && document.querySelector(".menu[open]");
  if (!menu) return;
  menu.removeAttribute("open");
  menu.querySelector("summary")?.focus();
});
// A page that comes back from the browser's history would show forms that were sent.
window.addEventListener("pageshow", ({ persisted }) => persisted && window.location.reload());
localizeTimes(document);
takeOverForms();
followSignIns();
ignoreRepeats();
showWhatMatters();
const content = document.querySelector("main");
if (content) keepFresh(content);
holdButtonsUntilAimedAt();
