// Sends forms without leaving the page, and keeps what was typed in them until it has been taken.
/* global document, window, DOMParser, Element, HTMLButtonElement, HTMLFormElement */

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/** @type {WeakSet<Element>} The forms that someone has typed in. */
export const edited = new WeakSet();
/** @type {WeakSet<Element>} */
const sending = new WeakSet();
/** The forms that change something. The sign-in form holds a key, which must not be kept. */
const ACTING = "main form[method=post]:not(:has([type=password]))";
const DRAFT = "draft ";

/** @param {Element} form */
function fieldsOf(form) {
  return /** @type {Field[]} */ ([...form.querySelectorAll("[name]")]);
}

/** A draft keeps `once` too, so that a form which did arrive is not carried out again. */
function isDrafted(/** @type {Field} */ { type, name }) {
  return type !== "hidden" || name === "once";
}

/** @param {HTMLFormElement} form It has the same key on every page that shows it. */
function draftKey(form) {
  const about = fieldsOf(form).filter((field) => !isDrafted(field) && field.name !== "back");
  return DRAFT + JSON.stringify([new URL(form.action).pathname, about.map(({ value }) => value)]);
}

/** @param {HTMLFormElement} form */
function saveDraft(form) {
  edited.add(form);
  const typed = fieldsOf(form).filter(isDrafted);
  const draft = Object.fromEntries(typed.map(({ name, value }) => [name, value]));
  try {
    window.sessionStorage.setItem(draftKey(form), JSON.stringify(draft));
  } catch {
    // It is too large to store, and an older draft must not come back in its place.
    window.sessionStorage.removeItem(draftKey(form));
  }
}

export function restoreDrafts() {
  for (const form of document.forms) {
    if (!form.matches(ACTING) || edited.has(form)) continue;
    const draft = JSON.parse(window.sessionStorage.getItem(draftKey(form)) ?? "null");
    if (!draft) continue;
    edited.add(form);
    for (const field of fieldsOf(form).filter(({ name, value }) => (draft[name] ?? value) !== value)) {
      field.value = draft[field.name];
      if (field.type !== "hidden") field.closest("details")?.setAttribute("open", "");
    }
  }
}

/** @param {string} html A page of the console's that says why it refuses. */
export function reasonIn(html) {
  return new DOMParser().parseFromString(html, "text/html").querySelector("[role=alert]")?.textContent;
}

/**
 * @param {HTMLFormElement} form
 * @param {string} why
 */
function showRefusal(form, why) {
  const line = Object.assign(document.createElement("p"), { className: "refusal", role: "alert" });
  line.textContent = why;
  form.append(line);
  line.scrollIntoView({ block: "nearest" });
}

/**
 * @param {HTMLFormElement} form
 * @param {string} action
 * @returns {Promise<string | undefined>} Why it was not done, if it was not.
 */
async function send(form, action) {
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, `${value}`]));
  const reply = await fetch(action, { method: "POST", body, headers: { "Convoke-Script": "1" } });
  const next = reply.headers.get("location");
  if (!reply.ok || !next) return reasonIn(await reply.text()) ?? `The server answered ${reply.status}.`;
  window.sessionStorage.removeItem(draftKey(form));
  window.location.assign(new URL(next, action));
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || event.defaultPrevented) return;
  if (form.matches(".who")) {
    const drafts = Object.keys(window.sessionStorage).filter((key) => key.startsWith(DRAFT));
    drafts.forEach((key) => window.sessionStorage.removeItem(key));
  }
  if (!form.matches(ACTING)) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  if (fieldsOf(form).some(isDrafted)) saveDraft(form);
  form.querySelector("[role=alert]")?.remove();
  const hasOwn = submitter instanceof HTMLButtonElement && submitter.hasAttribute("formaction");
  const why = await send(form, hasOwn ? submitter.formAction : form.action).catch(
    () => "The server does not answer. What you typed is kept, so send it again in a moment.",
  );
  if (!why) return;
  sending.delete(form);
  // An update would take the reason away.
  edited.add(form);
  showRefusal(form, why);
}

export function takeOverForms() {
  document.addEventListener("input", ({ target }) => {
    const form = target instanceof Element && target.closest("form");
    if (form && form.matches(ACTING)) saveDraft(form);
    else if (form) edited.add(form);
  });
  window.addEventListener("submit", submit);
  restoreDrafts();
}
