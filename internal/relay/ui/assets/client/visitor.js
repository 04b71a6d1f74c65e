// A visitor's conversations: writing to someone as a stranger, and reading the answers.
//
// The store holds, besides what the mailbox keeps:
//
//   name                        the name that was last given, to suggest for a new conversation
//   conversation/<did>          a Conversation
//   message/<did>/<side>/<id>   a StoredMessage; side is "out" or "in"
//   files/<did>/<side>/<id>     its attachments
//   draft/<did>                 what has been typed and not sent

import { randomID } from "./bytes.js";
import { now, verifyGrant } from "./documents.js";
import { parseJSON, stringOf } from "./json.js";
import { Mailbox, enqueue, messageOf, nextOrder } from "./mailbox.js";
import {
  checkDraft, decodeAttachments, encodeMessage, isReserved, labelOf, maxAge, maxAhead, openItem,
  signMessage, signResult, verifyMessage, verifyReceipt,
} from "./message.js";
import { RelayError } from "./relay.js";

/** @typedef {import("./documents.js").Card} Card */
/** @typedef {import("./identity.js").Identity} Identity */
/** @typedef {import("./json.js").Unchecked} Unchecked */
/** @typedef {import("./message.js").Attachment} Attachment */
/** @typedef {import("./message.js").Entry} Entry */
/** @typedef {import("./message.js").SignedMessage} SignedMessage */
/** @typedef {import("./store.js").Transaction} Transaction */

/**
 * @typedef {object} Conversation
 * @property {Card} card
 * @property {string} contextId
 * @property {string} myName The name that the visitor gave to them, or "".
 * @property {string} gid The ID of a private grant, or "" to use the card's.
 * @property {boolean} admitted Whether they have accepted a message, so that no grant is needed.
 * @property {{text: string, time: number, mine: boolean, order: number}} last
 * @property {number} unread
 */

/** @typedef {Entry & {order: number}} StoredMessage */
/** @typedef {import("./mailbox.js").Outgoing & {message: SignedMessage, redeemed?: boolean}} OutgoingMessage */

const grantNeeded = -32010;
const maxNameLength = 80;
const previewLength = 200;

/** @type {Record<number, string | undefined>} */
const refusals = {
  [-32002]: "The date on this device or on theirs is wrong.",
  [-32004]: "They take no more messages from new people for now. Wait for an answer, or try again tomorrow.",
  [-32005]: "It is too long.",
  [grantNeeded]: "They take messages by invitation only.",
  [-32020]: "They do not take messages from new people.",
};

export class Visitor {
  /** @type {Map<string, Card>} */
  #cards = new Map();

  /** @param {import("./mailbox.js").Options} options */
  constructor(options) {
    /** @type {Mailbox} */
    this.mailbox = new Mailbox(options, {
      receive: (me, item) => this.#receive(me, item),
      transmit: (me, outgoing) => this.#transmit(me, /** @type {OutgoingMessage} */ (outgoing)),
      firstRepeat: 600,
      slowestRepeat: 86_400,
    });
    this.store = this.mailbox.store;
  }

  /**
   * Returns the newest verified card of did. While the relay gives none that
   * verifies, it is the one of an earlier conversation.
   *
   * @param {string} did
   */
  async lookUp(did) {
    const known = this.#cards.get(did) ?? (await this.conversation(did))?.card;
    const found = await this.mailbox.relay.card(did).catch((error) => known ?? Promise.reject(error));
    const card = known && known.ts > found.ts ? known : found;
    this.#cards.set(did, card);
    return card;
  }

  /**
   * Reports whether a stranger may write to the card's owner. Throws if the grant is forged.
   *
   * @param {Card} card
   * @param {string} [grant] The JSON of a private grant.
   */
  async mayWrite(card, grant = "") {
    if (card.connectPolicy === "closed") return false;
    return (await grantID(card, grant)) !== "" || (await grantID(card, card.grant)) !== "" || card.connectPolicy === "open";
  }

  /**
   * Stores a message for sending, and returns its ID. If this throws, nothing is stored.
   * A name goes to this recipient only, and stands until they are given another.
   *
   * @param {string} to
   * @param {{text: string, attachments?: Attachment[], name?: string, grant?: string}} draft
   */
  async send(to, { text, attachments = [], name, grant = "" }) {
    checkDraft(text, attachments);
    const earlier = await this.conversation(to);
    const card = this.#cards.get(to) ?? earlier?.card ?? (await this.lookUp(to));
    if (!card.answersBrowsers) throw new Error("Their software is too old to read a message from a browser.");
    if (attachments.length > 0 && !card.takesAttachments) throw new Error("They take no attachments. Send only text.");
    if (!earlier && !(await this.mayWrite(card, grant))) throw new Error("They do not take messages from new people.");
    const gid = await grantID(card, grant);
    const me = await this.mailbox.ensureIdentity();
    const contextId = earlier?.contextId ?? randomID();
    const message = await signMessage(me, { to, text, contextId });
    const outgoing = { id: message.messageId, to, message };
    await this.store.write(async (tx) => {
      const conversation = (await conversationIn(tx, to)) ?? { contextId, myName: "", gid, admitted: false, unread: 0 };
      const myName = name === undefined ? conversation.myName : [...name.trim()].slice(0, maxNameLength).join("");
      if (name !== undefined) tx.put("name", myName);
      tx.delete(`draft/${to}`);
      addMessage(tx, { ...conversation, card, myName, gid: gid || conversation.gid }, message, attachments, await enqueue(tx, outgoing));
    });
    return outgoing.id;
  }

  /** Returns the name that was last given with a message. */
  async name() {
    return stringOf(await this.store.read((tx) => tx.get("name")));
  }

  /** Returns the conversations, the latest first. */
  async conversations() {
    /** @type {Conversation[]} */
    const all = await this.store.read((tx) => tx.list("conversation/"));
    return all.sort((a, b) => b.last.order - a.last.order);
  }

  /** @param {string} did */
  conversation(did) {
    return this.store.read((tx) => conversationIn(tx, did));
  }

  /**
   * Returns the messages to and from did, the oldest first.
   *
   * @param {string} did
   * @returns {Promise<Entry[]>}
   */
  messages(did) {
    return this.store.read(async (tx) => {
      /** @type {StoredMessage[]} */
      const messages = await tx.list(`message/${did}/`);
      for (const message of messages.filter(({ status }) => status === "unsent")) {
        /** @type {OutgoingMessage | undefined} */
        const outgoing = await tx.get(`outbox/${message.id}`);
        if (outgoing?.posted) message.status = "sent";
        else message.reason = outgoing?.trouble ?? "";
      }
      return messages.sort((a, b) => a.order - b.order);
    });
  }

  /**
   * @param {string} did
   * @param {{id: string, mine: boolean}} message
   * @returns {Promise<Attachment[]>}
   */
  async attachments(did, { id, mine }) {
    return (await this.store.read((tx) => tx.get(`files/${pathOf(did, mine, id)}`))) ?? [];
  }

  /** @param {string} did */
  markRead(did) {
    return this.store.write(async (tx) => {
      const conversation = await conversationIn(tx, did);
      if (conversation?.unread) tx.put(`conversation/${did}`, { ...conversation, unread: 0 });
    });
  }

  /**
   * Deletes a conversation. With the last one, the key goes too.
   *
   * @param {string} did
   */
  forget(did) {
    return this.store.write(async (tx) => {
      for (const kind of ["conversation", "message", "files", "draft"]) tx.deleteAll(`${kind}/${did}`);
      /** @type {OutgoingMessage[]} */
      const outbox = await tx.list("outbox/");
      for (const { id, to } of outbox) if (to === did) tx.delete(`outbox/${id}`);
      if ((await tx.list("conversation/")).length === 0) tx.deleteAll("");
    });
  }

  /** Deletes every conversation, and the key. */
  forgetAll() {
    return this.store.write(async (tx) => tx.deleteAll(""));
  }

  /**
   * @param {Identity} me
   * @param {OutgoingMessage} outgoing
   */
  async #transmit(me, { id, to, message }) {
    const fail = (/** @type {string} */ reason) => this.store.write((tx) => setStatus(tx, message, "failed", reason));
    if (now() - message.timestamp > maxAge) return fail("There was no answer in 30 days.");
    const conversation = await this.conversation(to);
    if (!conversation) return;
    const name = conversation.myName;
    const card = await this.mailbox.returnAddress(me, name);
    if (!conversation.admitted) {
      const theirs = await this.lookUp(to);
      const gid = conversation.gid || (await grantID(theirs, theirs.grant));
      if (gid) {
        const redeem = await signMessage(me, { to, text: `contact/redeem ${gid}`, contextId: message.contextId, messageId: `${id}.redeem` });
        const params = { message: encodeMessage(redeem), card, gid, name: name || undefined };
        await this.mailbox.post(me, theirs, redeem.messageId, { jsonrpc: "2.0", id: redeem.messageId, method: "contact/redeem", params });
      }
    }
    const params = { message: encodeMessage(message, await this.attachments(to, { id, mine: true })), card };
    await this.mailbox.post(me, conversation.card, id, { jsonrpc: "2.0", id, method: "message/send", params }).catch((error) => {
      // Sending the same item again cannot cure these.
      const isFinal = error instanceof RelayError && ["too_large", "not_allowed", "blocked"].includes(error.code);
      return isFinal ? fail(error.message) : Promise.reject(error);
    });
  }

  /**
   * @param {Identity} me
   * @param {import("./message.js").Item} item
   */
  async #receive(me, item) {
    const card = (await this.conversation(item.from))?.card;
    const frame = card && (await openItem(me, card, item).catch(() => undefined));
    if (!card || frame?.jsonrpc !== "2.0") return;
    if (frame.method === undefined) return this.#receiveResponse(me, card, frame);
    if (frame.method !== "message/send") return;
    const message = await this.#accept(me, card, frame.params?.message);
    if (!message) return;
    const response = { jsonrpc: "2.0", id: frame.id, result: await signResult(me, message, "delivered") };
    // A sender that gets no receipt sends its message again, and then gets one.
    await this.mailbox.post(me, card, randomID(), response).catch(() => {});
  }

  /**
   * Stores a message from the card's owner, once. Returns it if it is valid.
   *
   * @param {Identity} me
   * @param {Card} card
   * @param {Unchecked} encoded
   */
  async #accept(me, { did }, encoded) {
    let message, attachments;
    try {
      message = await verifyMessage(encoded, me.did);
      attachments = decodeAttachments(encoded.parts);
    } catch {
      return undefined;
    }
    const age = now() - message.timestamp;
    const isEmpty = message.text === "" && attachments.length === 0;
    if (message.from !== did || isEmpty || isReserved(message.text) || age > maxAge || -age > maxAhead) return undefined;
    return this.store.write(async (tx) => {
      const conversation = await conversationIn(tx, did);
      if (!conversation) return undefined;
      /** @type {StoredMessage | undefined} */
      const stored = await tx.get(`message/${pathOf(did, false, message.messageId)}`);
      // Other text under a known ID is not stored, and so must get no receipt.
      if (stored) return stored.text === message.text ? message : undefined;
      addMessage(tx, { ...conversation, unread: conversation.unread + 1 }, message, attachments, await nextOrder(tx));
      return message;
    });
  }

  /**
   * @param {Identity} me
   * @param {Card} card
   * @param {Unchecked} response
   */
  async #receiveResponse(me, card, { id, result, error }) {
    /** @type {OutgoingMessage | undefined} */
    const outgoing = await this.store.read((tx) => tx.get(`outbox/${stringOf(id)}`));
    if (outgoing?.to !== card.did) return;
    if (error) return this.store.write((tx) => applyRefusal(tx, outgoing.message, Number(error.code)));
    const status = await verifyReceipt(result?.metadata?.receipt, outgoing.message).catch(() => undefined);
    if (!status || status === "connected") return;
    // A result may carry the reply itself.
    await this.#accept(me, card, result);
    await this.store.write(async (tx) => {
      await setStatus(tx, outgoing.message, status, "");
      const conversation = await conversationIn(tx, card.did);
      if (conversation) tx.put(`conversation/${card.did}`, { ...conversation, admitted: status !== "rejected" });
    });
  }
}

/**
 * @param {Transaction} tx
 * @param {string} did
 * @returns {Promise<Conversation | undefined>}
 */
const conversationIn = (tx, did) => tx.get(`conversation/${did}`);

/**
 * @param {string} did
 * @param {boolean} mine
 * @param {string} id
 */
const pathOf = (did, mine, id) => `${did}/${mine ? "out" : "in"}/${id}`;

/**
 * Returns the ID of a grant, or "" if there is none or it has expired.
 *
 * @param {Card} card
 * @param {string} grant
 */
async function grantID({ did }, grant) {
  try {
    return grant && (await verifyGrant(parseJSON(grant), did));
  } catch (error) {
    throw new Error(`The invitation to write was not signed by them, so nothing is sent. ${messageOf(error)}`);
  }
}

/**
 * @param {Transaction} tx
 * @param {Omit<Conversation, "last">} conversation
 * @param {SignedMessage} message
 * @param {Attachment[]} attachments
 * @param {number} order
 */
function addMessage(tx, conversation, { messageId: id, to, text, timestamp }, attachments, order) {
  const { did } = conversation.card;
  const mine = to === did;
  const time = Number(timestamp);
  /** @type {StoredMessage} */
  const stored = { id, mine, text, time, attachments: attachments.map(labelOf), status: mine ? "unsent" : "delivered", reason: "", order };
  tx.put(`message/${pathOf(did, mine, id)}`, stored);
  if (attachments.length > 0) tx.put(`files/${pathOf(did, mine, id)}`, attachments);
  tx.put(`conversation/${did}`, { ...conversation, last: { text: text.slice(0, previewLength), time, mine, order } });
}

/**
 * Records what became of a message. Every status but "held" is final: it takes
 * the message out of the outbox, and nothing changes it after that.
 *
 * @param {Transaction} tx
 * @param {SignedMessage} message
 * @param {Entry["status"]} status
 * @param {string} reason
 */
async function setStatus(tx, { to, messageId: id }, status, reason) {
  if (!(await tx.get(`outbox/${id}`))) return;
  const key = `message/${pathOf(to, true, id)}`;
  tx.put(key, { ...(await tx.get(key)), status, reason });
  if (status !== "held") tx.delete(`outbox/${id}`);
}

/**
 * @param {Transaction} tx
 * @param {SignedMessage} message
 * @param {number} code
 */
async function applyRefusal(tx, message, code) {
  const { to, messageId: id } = message;
  /** @type {OutgoingMessage | undefined} */
  const outgoing = await tx.get(`outbox/${id}`);
  /** @type {StoredMessage | undefined} */
  const stored = await tx.get(`message/${pathOf(to, true, id)}`);
  // The refusal of a repeat does not undo a receipt.
  if (!outgoing || stored?.status === "held") return;
  if (code !== grantNeeded || outgoing.redeemed) return setStatus(tx, message, "rejected", refusals[code] ?? "Their software could not take it.");
  // They have forgotten us, or the grant is used up. Try once more, with the grant in their newest card.
  tx.put(`conversation/${to}`, { ...(await conversationIn(tx, to)), admitted: false, gid: "" });
  tx.put(`outbox/${id}`, { ...outgoing, redeemed: true, due: now() + 2 });
}
