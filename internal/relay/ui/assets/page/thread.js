// The messages of one conversation.

import { displayText, element, showFailure, timeElement } from "./dom.js";

/** @typedef {import("../client/message.js").Attachment} Attachment */
/** @typedef {import("../client/message.js").Entry} Entry */
/** @typedef {(entry: Entry, index: number) => Promise<Attachment>} Loader */

/** Only these are shown. Any other type, SVG among them, could run a script where the keys are. */
const rasterTypes = ["image/jpeg", "image/png", "image/gif", "image/webp", "image/avif"];

const statusWords = {
  unsent: "Sending…",
  sent: "Sent",
  held: "Waiting for approval",
  delivered: "Delivered",
  rejected: "Declined",
  failed: "Not delivered",
};

/** @param {Entry} entry */
function statusOf({ mine, status, reason }) {
  if (!mine) return "";
  if (status === "unsent" && reason) return `Not sent yet, and will be tried again. ${displayText(reason)}`;
  return reason && status !== "sent" ? `${statusWords[status]}. ${displayText(reason)}` : statusWords[status];
}

/**
 * Shows an attachment in an image, if its type allows that.
 *
 * @param {HTMLImageElement} image
 * @param {Attachment} attachment
 */
export function showImage(image, { type, bytes }) {
  if (!rasterTypes.includes(type)) return;
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(new Blob([bytes], { type }));
}

/** @param {Attachment} attachment */
function save({ name, bytes }) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  element("a", { href, download: displayText(name) || "attachment" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {Entry["attachments"][number]} label
 * @param {() => Promise<Attachment>} load
 */
function attachmentElement({ name, type, size }, load) {
  const shownName = displayText(name) || "attachment";
  const onclick = () => load().then(save, showFailure);
  const button = element("button", { className: "file", type: "button", onclick }, "Save ", element("bdi", {}, shownName), ` (${Math.ceil(size / 1000)} kB)`);
  const box = element("div", { className: "attachment" }, button);
  if (rasterTypes.includes(type)) {
    // A linked device fetches each picture from the agent, so only those in view are loaded.
    const observer = new IntersectionObserver((changes) => {
      if (!changes.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      const image = element("img", { alt: `Attached picture: ${shownName}`, onload: () => keepingEnd(() => box.prepend(image)) });
      load().then((attachment) => showImage(image, attachment), showFailure);
    }, { rootMargin: "400px" });
    observer.observe(box);
  }
  return box;
}

/**
 * Makes a change to the conversation. If its end was in view, it still is afterwards.
 *
 * @param {() => void} change
 */
function keepingEnd(change) {
  const { top = Infinity } = document.querySelector(".thread + *")?.getBoundingClientRect() ?? {};
  change();
  if (top > 0 && top < innerHeight) document.querySelector(".composer")?.scrollIntoView({ block: "nearest" });
}

export class Thread {
  element = element("div", { className: "thread", role: "log", ariaLabel: "Messages" });
  /** @type {Map<string, {row: HTMLElement, status: HTMLElement}>} */
  #shown = new Map();
  #load;

  /** @param {Loader} load */
  constructor(load) {
    this.#load = load;
  }

  /**
   * Brings the page up to date, and leaves alone the messages that are already on it.
   *
   * @param {Entry[]} entries
   */
  show(entries) {
    const earlier = this.#shown;
    this.#shown = new Map();
    for (const entry of entries) {
      const key = `${entry.mine}/${entry.id}`;
      const shown = earlier.get(key) ?? this.#draw(entry);
      earlier.delete(key);
      this.#shown.set(key, shown);
      if (shown.status.textContent !== statusOf(entry)) shown.status.textContent = statusOf(entry);
      shown.row.dataset.status = entry.status;
    }
    for (const { row } of earlier.values()) {
      for (const image of row.querySelectorAll("img")) URL.revokeObjectURL(image.src);
      row.remove();
    }
    const rows = [...this.#shown.values()].map(({ row }) => row);
    const place = () => rows.forEach((row, i) => this.element.children[i] === row || this.element.insertBefore(row, this.element.children[i] ?? null));
    if (rows.at(-1)?.isConnected === false) keepingEnd(place);
    else place();
  }

  /** @param {Entry} entry */
  #draw(entry) {
    const attachments = entry.attachments.map((label, index) => attachmentElement(label, () => this.#load(entry, index)));
    const status = element("span", { className: "status" });
    const row = element("div", { className: entry.mine ? "message mine" : "message theirs" },
      element("span", { className: "unseen" }, entry.mine ? "You wrote:" : "They wrote:"),
      element("div", { className: "bubble" }, ...attachments, entry.text && element("p", { dir: "auto" }, displayText(entry.text))),
      element("p", { className: "meta" }, timeElement(entry.time), status));
    return { row, status };
  }
}
