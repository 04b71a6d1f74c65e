// What the mail pages share. Other people's text reaches a page only as a text
// node or as an attribute's value, never as markup.

import { messageOf } from "../client/relay.js";
import { openBrowserStore } from "../client/store.js";

/**
 * Makes an element. Children that are false or empty are left out.
 *
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...(Node | string | false | undefined)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * Finds the element that the page's HTML marks with data-part. The pages use no
 * IDs, since a link from a site could move the focus to one.
 *
 * @param {string} name
 */
export const part = (name) => /** @type {HTMLElement} */ (document.querySelector(`[data-part="${name}"]`));

/**
 * Drops control characters, and those that can turn around the text that follows.
 *
 * @param {string} text
 */
export const displayText = (text) => text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");

/**
 * Shows text in an element, or hides the element if there is none.
 *
 * @param {HTMLElement} place
 * @param {string} text
 */
export function showText(place, text) {
  if (place.textContent !== text) place.textContent = text;
  place.hidden = text === "";
}

/** @param {number} seconds */
export function timeElement(seconds) {
  const date = new Date(seconds * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : /** @type {const} */ ({ day: "numeric", month: "short" });
  return element("time", {}, date.toLocaleString(undefined, { ...day, hour: "numeric", minute: "2-digit" }));
}

/**
 * Returns a name to show for someone, who may have given none.
 *
 * @param {{did: string, name: string}} person
 */
export const nameOf = ({ did, name }) => displayText(name).trim() || `No name (…${did.slice(-6)})`;

/**
 * Returns one line of a list of conversations.
 *
 * @param {{did: string, name: string}} person
 * @param {{text: string, time: number, mine: boolean} | undefined} last
 * @param {string} badge
 * @param {Partial<HTMLAnchorElement>} link
 */
export function conversationRow(person, last, badge, link) {
  const name = element("strong", {}, element("bdi", {}, nameOf(person)));
  const top = element("span", { className: "top" }, name, badge && element("span", { className: "badge" }, badge), last && timeElement(last.time));
  const preview = last && element("span", { className: "preview" }, last.mine && "You: ", element("bdi", {}, displayText(last.text) || "An attachment"));
  return element("li", {}, element("a", { className: "conversation", ...link }, top, preview));
}

/** @type {WeakMap<HTMLElement, string>} */
const shownRows = new WeakMap();

/**
 * Fills a list, unless it already shows the same. Replacing a row would lose the
 * focus, or a tap that has begun.
 *
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} rowOf
 */
export function showRows(list, items, rowOf) {
  const content = JSON.stringify(items);
  if (shownRows.get(list) !== content) list.replaceChildren(...items.map(rowOf));
  shownRows.set(list, content);
}

/**
 * Asks before something that cannot be undone.
 *
 * @param {string} question
 * @param {string} verb The label of the button that agrees.
 * @returns {Promise<boolean>}
 */
export function askFirst(question, verb) {
  return new Promise((resolve) => {
    const answer = (/** @type {boolean} */ agreed) => () => {
      dialog.close();
      dialog.remove();
      resolve(agreed);
    };
    const buttons = element("div", { className: "row" },
      element("button", { className: "quiet", onclick: answer(false) }, "Cancel"),
      element("button", { className: "quiet danger", onclick: answer(true) }, verb));
    const dialog = element("dialog", { ariaLabel: verb, oncancel: answer(false) }, element("p", {}, question), buttons);
    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * Disables a button for a moment. Otherwise a site could open this page on the
 * first click of a double click, and have the second land on the button.
 *
 * @param {HTMLButtonElement} button
 */
export function disableBriefly(button) {
  const enableSoon = () => setTimeout(() => (button.disabled = false), 800);
  button.disabled = true;
  if (document.hidden) document.addEventListener("visibilitychange", enableSoon, { once: true });
  else enableSoon();
}

/**
 * Opens a store, or throws with what keeps this browser from running the page.
 *
 * @param {string} name
 */
export async function openStore(name) {
  if (!isSecureContext) throw new Error("Messages need a secure connection, and this page was opened without HTTPS.");
  try {
    AbortSignal.any([]);
    await crypto.subtle.importKey("raw", Uint8Array.of(9, ...new Uint8Array(31)), "X25519", false, []);
    await crypto.subtle.importKey("raw", Uint8Array.of(0x58, ...new Uint8Array(31).fill(0x66)), "Ed25519", false, ["verify"]);
  } catch {
    throw new Error("This browser is too old to sign and seal messages. Update it, or use another.");
  }
  return openBrowserStore(name).catch(() => {
    throw new Error("This browser does not let the page store anything. Leave private or lockdown mode, or allow site data.");
  });
}

/**
 * Shows why something failed.
 *
 * @param {unknown} error
 */
export const showFailure = (error) => showText(part("failure"), messageOf(error));

/**
 * Runs a page's script, and shows the error if it fails.
 *
 * @param {() => Promise<void>} main
 */
export function startPage(main) {
  // After Back, a page that was frozen has a closed store.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  const secure = part("secure")?.querySelector("a");
  if (secure && !isSecureContext) {
    secure.hash = location.hash;
    part("secure").hidden = false;
  }
  main().catch(showFailure).finally(() => (part("loading").hidden = true));
}

/**
 * Runs a mailbox, and calls render now and after each change, one call at a time.
 * Returns a function that asks for another call.
 *
 * @param {import("../client/mailbox.js").Mailbox} mailbox
 * @param {() => Promise<void>} render
 */
export function keepShowing(mailbox, render) {
  let last = Promise.resolve();
  let isQueued = false;
  const update = () => {
    if (isQueued) return;
    isQueued = true;
    last = last.then(() => {
      isQueued = false;
      return render().catch(showFailure);
    });
  };
  // A browser opens only six connections to a server, so a hidden tab holds none.
  const wake = () => {
    mailbox.live = !document.hidden;
    mailbox.retry().catch(showFailure);
    update();
  };
  mailbox.store.changes.addEventListener("change", update);
  document.addEventListener("visibilitychange", wake);
  addEventListener("online", wake);
  mailbox.live = !document.hidden;
  mailbox.run().catch(showFailure);
  update();
  return update;
}
