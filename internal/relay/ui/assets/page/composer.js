// The message box. What is typed is kept as a draft, so that closing the tab loses nothing.

import { messageOf } from "../client/relay.js";
import { disableBriefly, element, showText } from "./dom.js";
import { shrinkPhoto } from "./photo.js";
import { showImage } from "./thread.js";

/** @typedef {{text: string, name?: string, attachments: import("../client/message.js").Attachment[]}} Draft */

/** The draft is stored this many milliseconds after it changes. */
const saveDelay = 300;

/** @param {Draft | undefined} draft */
const summaryOf = (draft) => JSON.stringify([draft?.text ?? "", draft?.attachments.map(({ bytes }) => bytes.length) ?? []]);

/**
 * @param {string} label
 * @param {() => void} onclick
 */
const quietButton = (label, onclick) => element("button", { type: "button", className: "quiet", onclick }, label);

export class Composer {
  #text = element("textarea", { name: "text", rows: 3, dir: "auto", ariaLabel: "Message", placeholder: "Write a message" });
  #name = element("input", { name: "name", maxLength: 80, dir: "auto", autocomplete: "name", ariaLabel: "Your name (optional)", placeholder: "Your name (optional)", hidden: true });
  #picker = element("input", { type: "file", accept: "image/*", hidden: true });
  #addPhoto = quietButton("Add a photo", () => this.#picker.click());
  #thumbnail = element("img", { alt: "The photo that will be sent" });
  #photo = element("div", { className: "photo row", hidden: true }, this.#thumbnail, quietButton("Remove photo", () => this.#attach([])));
  #problem = element("p", { className: "notice", role: "alert", hidden: true });
  #button = element("button", { type: "submit" }, "Send");
  element = element("form", { className: "composer" }, this.#text, this.#name, this.#photo, this.#problem,
    element("div", { className: "row actions" }, this.#addPhoto, this.#picker, this.#button));

  /** @type {Draft["attachments"]} */
  #attachments = [];
  #takesPhotos = true;
  #shrinking = Promise.resolve(true);
  #isSending = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} Set while there are changes to store. */
  #saveTimer;
  /** The stored draft that this box last read or wrote. */
  #seen = summaryOf(undefined);
  #store;
  #key;
  #onSave;

  /**
   * @param {object} options
   * @param {import("../client/store.js").Store} options.store
   * @param {string} options.to
   * @param {(draft: Draft) => Promise<unknown>} options.send Stores the message, and deletes the draft with it.
   * @param {() => void} [options.onSave] Called when the draft has been stored.
   */
  constructor({ store, to, send, onSave = () => {} }) {
    this.#store = store;
    this.#key = `draft/${to}`;
    this.#onSave = onSave;
    this.#text.oninput = this.#name.oninput = () => this.#edited();
    this.#text.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#button.click();
    };
    this.#picker.onchange = () => (this.#shrinking = this.#pick());
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (!this.#isSending) void this.#submit(send);
    };
    document.addEventListener("visibilitychange", () => this.#saveTimer && this.#save());
  }

  /** @param {{name?: string, photos: boolean}} offered With a name, even an empty one, the box asks for it. */
  offer({ name, photos }) {
    if (this.#name.hidden && name !== undefined) this.#name.value ||= name;
    this.#name.hidden = name === undefined;
    this.#takesPhotos = photos;
    this.#showPhoto();
  }

  /** Shows the stored draft, if something else has changed it and nothing newer has been typed here. */
  async load() {
    const seen = this.#seen;
    /** @type {Draft | undefined} */
    const draft = await this.#store.read((tx) => tx.get(this.#key));
    if (this.#saveTimer || this.#isSending || seen !== this.#seen || summaryOf(draft) === seen) return;
    this.#seen = summaryOf(draft);
    this.#text.value = draft?.text ?? "";
    this.#name.value = draft?.name ?? this.#name.value;
    this.#setAttachments(draft?.attachments ?? []);
  }

  /**
   * Puts in what a link suggests, ahead of any draft.
   *
   * @param {{text: string, name: string, hint: string}} suggestion
   */
  suggest({ text, name, hint }) {
    if (!this.#text.value.includes(text)) this.#text.value = [text, this.#text.value].filter(Boolean).join("\n\n");
    this.#name.value = name || this.#name.value;
    showText(this.#problem, hint);
    this.#fit();
    disableBriefly(this.#button);
  }

  /** Grows the box with its text, so that all that will be sent can be seen. */
  #fit() {
    const { style } = this.#text;
    const scrolled = scrollY;
    style.height = "";
    if (this.#text.scrollHeight > this.#text.clientHeight) style.height = `${this.#text.scrollHeight + 2}px`;
    if (scrollY !== scrolled) scrollTo(scrollX, scrolled);
  }

  /** @returns {Draft} */
  #draft() {
    return { text: this.#text.value, name: this.#name.hidden ? undefined : this.#name.value, attachments: this.#attachments };
  }

  #edited() {
    this.#fit();
    this.#saveTimer ??= setTimeout(() => this.#save().catch((error) => showText(this.#problem, messageOf(error))), saveDelay);
  }

  async #save() {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    const draft = this.#draft();
    this.#seen = summaryOf(draft);
    await this.#store.write(async (tx) => (draft.text || draft.attachments.length ? tx.put(this.#key, draft) : tx.delete(this.#key)));
    this.#onSave();
  }

  /** Reports whether the chosen file could be attached. */
  async #pick() {
    const file = this.#picker.files?.[0];
    showText(this.#problem, "");
    try {
      if (file) this.#attach([await shrinkPhoto(file)]);
      return true;
    } catch (error) {
      showText(this.#problem, messageOf(error));
      return false;
    } finally {
      this.#picker.value = "";
      this.#shrinking = Promise.resolve(true);
    }
  }

  /** @param {Draft["attachments"]} attachments */
  #attach(attachments) {
    this.#setAttachments(attachments);
    this.#edited();
  }

  /** @param {Draft["attachments"]} attachments */
  #setAttachments(attachments) {
    this.#attachments = attachments;
    if (attachments.length > 0) showImage(this.#thumbnail, attachments[0]);
    this.#showPhoto();
    this.#fit();
  }

  #showPhoto() {
    this.#photo.hidden = this.#attachments.length === 0;
    this.#addPhoto.hidden = !this.#takesPhotos || !this.#photo.hidden;
  }

  /** @param {(draft: Draft) => Promise<unknown>} send */
  async #submit(send) {
    this.#isSending = this.#text.readOnly = true;
    showText(this.#problem, "");
    try {
      if (!(await this.#shrinking)) return;
      await this.#save();
      const draft = this.#draft();
      await send({ ...draft, text: draft.text.trim() });
      clearTimeout(this.#saveTimer);
      this.#saveTimer = undefined;
      this.#seen = summaryOf(undefined);
      this.#text.value = "";
      this.#setAttachments([]);
    } catch (error) {
      showText(this.#problem, messageOf(error));
    } finally {
      this.#isSending = this.#text.readOnly = false;
    }
  }
}
