// A linked device: the owner's mail, read and answered through their agent.
//
// Each request is a signed command in the outbox. Whichever tab receives its
// result puts that in the store, and pages show what the store has. So the last
// known state can be read while the agent is off.
//
// The store holds, besides what the mailbox keeps:
//
//   link                        a Link
//   refusal                     why the last command failed, in words
//   news                        a value that changes whenever there is news
//   list/<op>                   a List, for "conversations" and for "pending"
//   thread/<did>                a Thread
//   file/<did>/<id>/<index>     an attachment
//   files                       the keys of those, the oldest first
//   draft/<did>                 what has been typed and not sent

import { randomID, utf8 } from "./bytes.js";
import { maxSignedBytes } from "./did.js";
import { now, signDocument, verifyDocument } from "./documents.js";
import { arrayOf, canonical, stringOf } from "./json.js";
import { Mailbox, enqueue } from "./mailbox.js";
import { checkDraft, decodeFile, encodeFile, labelOf, openItem } from "./message.js";

/** @typedef {import("./identity.js").Identity} Identity */
/** @typedef {import("./json.js").Unchecked} Unchecked */
/** @typedef {import("./message.js").Attachment} Attachment */
/** @typedef {import("./message.js").Entry & {contextId: string}} Entry */
/** @typedef {import("./store.js").Transaction} Transaction */

/** @typedef {{owner: import("./documents.js").Card, confirmed: boolean}} Link */
/** @typedef {{did: string, name: string, standing: string, last?: Entry}} Peer */
/** @typedef {{peers: Peer[], next: string}} List */
/** @typedef {{peer: Peer, messages: Entry[], next: string}} Thread */

/**
 * @typedef {object} Command
 * @property {"link" | "unlink" | "conversations" | "pending" | "messages" | "attachment" | "send" | "approve" | "reject" | "block"} op
 * @property {string} [secret]
 * @property {string} [name]
 * @property {string} [cursor]
 * @property {string} [peer]
 * @property {string} [message_id]
 * @property {number} [index]
 * @property {string} [text]
 * @property {string} [context_id]
 * @property {string} [reply_to]
 */

/** @typedef {import("./mailbox.js").Outgoing & {ts: number, command: Command, attachments: Attachment[], again?: boolean}} OutgoingCommand */

/** An agent that has not answered in this many seconds is taken to be off. */
const agentTimeout = 12;
/** An unanswered question is asked afresh after this many seconds, before the agent would find it too old. */
const questionLife = 3600;
const keptFiles = 30;
const maxResultBytes = 1 << 20;

export class Device {
  /** The DID whose conversation is on the screen, or "". It is fetched again when there is news. */
  watching = "";
  /** @type {unknown} */
  #newsSeen;

  /** @param {import("./mailbox.js").Options} options */
  constructor(options) {
    /** @type {Mailbox} */
    this.mailbox = new Mailbox(options, {
      receive: (me, item) => this.#receive(me, item),
      transmit: (me, outgoing) => this.#transmit(me, /** @type {OutgoingCommand} */ (outgoing)),
      firstRepeat: agentTimeout + 3,
      slowestRepeat: 120,
    });
    this.store = this.mailbox.store;
    let wasCutOff = false;
    // The notice may have reached another tab, or have been lost while the relay was down.
    this.store.changes.addEventListener("change", async () => {
      const isBack = wasCutOff && !this.mailbox.trouble;
      wasCutOff = this.mailbox.trouble !== "";
      const news = await this.store.read((tx) => tx.get("news"));
      if (news === this.#newsSeen && !isBack) return;
      this.#newsSeen = news;
      await this.refresh();
    });
  }

  /**
   * Asks the owner's agent to link this device.
   *
   * @param {string} did
   * @param {string} secret
   * @param {string} name Describes this device to its owner.
   */
  async link(did, secret, name) {
    const owner = await this.mailbox.relay.card(did);
    if (!owner.answersBrowsers) throw new Error("Their relayd is too old to link a browser. Upgrade it first.");
    await this.mailbox.ensureIdentity();
    await this.store.write(async (tx) => {
      const link = await linkIn(tx);
      if (link && link.owner.did !== did) throw new Error("This browser is linked to someone else. Unlink it first.");
      tx.put("link", { owner, confirmed: link?.confirmed ?? false });
      await instruct(tx, { op: "link", secret, name });
    });
  }

  /** Tells the agent to end the link, if it can be reached, and deletes the key and all mail here. */
  async unlink() {
    const me = await this.mailbox.identity();
    // The key is deleted either way, so nobody can use the link again.
    if (me) await this.#transmit(me, { id: randomID(), ts: now(), command: { op: "unlink" }, attachments: [] }).catch(() => {});
    await this.store.write(async (tx) => tx.deleteAll(""));
  }

  /** Returns the link, if any, and how the commands are faring. */
  state() {
    return this.store.read(async (tx) => {
      const outbox = await outboxIn(tx);
      return {
        link: await linkIn(tx),
        refusal: stringOf(await tx.get("refusal")),
        trouble: outbox.find(({ trouble }) => trouble)?.trouble ?? this.mailbox.trouble,
        agentIsOff: outbox.some(({ posted }) => posted && now() - posted >= agentTimeout),
        unanswered: outbox.map(({ command }) => command),
      };
    });
  }

  clearRefusal() {
    return this.store.write(async (tx) => (await tx.get("refusal")) && tx.delete("refusal"));
  }

  /** Asks for both lists, and for the conversation that is being watched. */
  refresh() {
    return this.store.write(async (tx) => {
      this.#newsSeen = await tx.get("news");
      await ask(tx, { op: "pending" });
      await ask(tx, { op: "conversations" });
      if (this.watching) await ask(tx, { op: "messages", peer: this.watching });
    });
  }

  /**
   * Asks for one page of a list or of a conversation, or for an attachment.
   *
   * @param {Command} question
   */
  ask(question) {
    return this.store.write((tx) => ask(tx, question));
  }

  /**
   * @param {"conversations" | "pending"} op
   * @returns {Promise<List | undefined>}
   */
  list(op) {
    return this.store.read((tx) => tx.get(`list/${op}`));
  }

  /**
   * Returns what is known of a conversation, followed by the answers that the agent has yet to take.
   *
   * @param {string} did
   */
  thread(did) {
    return this.store.read(async (tx) => {
      const thread = await threadIn(tx, did);
      const waiting = (await outboxIn(tx)).filter(({ command }) => command.op === "send" && command.peer === did);
      /** @type {Entry[]} */
      const unsent = waiting.sort((a, b) => a.order - b.order).map(({ id, ts, command, attachments, trouble }) => ({
        id, mine: true, text: command.text ?? "", time: ts, attachments: attachments.map(labelOf), status: "unsent", reason: trouble, contextId: "",
      }));
      return thread && { ...thread, messages: [...thread.messages, ...unsent] };
    });
  }

  /**
   * Returns an attachment, if it has been fetched or is still in the outbox.
   *
   * @param {string} did
   * @param {string} id
   * @param {number} index
   * @returns {Promise<Attachment | undefined>}
   */
  attachment(did, id, index) {
    return this.store.read(async (tx) => {
      /** @type {OutgoingCommand | undefined} */
      const outgoing = await tx.get(`outbox/${id}`);
      return outgoing?.attachments[index] ?? tx.get(`file/${did}/${id}/${index}`);
    });
  }

  /**
   * Has the agent answer the latest message from did. That approves a waiting stranger.
   *
   * @param {string} did
   * @param {{text: string, attachments?: Attachment[]}} draft
   */
  async send(did, { text, attachments = [] }) {
    checkDraft(text, attachments);
    await this.store.write(async (tx) => {
      const asked = (await threadIn(tx, did))?.messages.findLast(({ mine }) => !mine);
      tx.delete(`draft/${did}`);
      await instruct(tx, { op: "send", peer: did, text, context_id: asked?.contextId || undefined, reply_to: asked?.id }, attachments);
    });
  }

  /**
   * @param {"approve" | "reject" | "block"} op
   * @param {string} did
   */
  decide(op, did) {
    return this.store.write((tx) => instruct(tx, { op, peer: did }));
  }

  /**
   * @param {Identity} me
   * @param {Pick<OutgoingCommand, "id" | "ts" | "command" | "attachments">} outgoing
   */
  async #transmit(me, { id, ts, command, attachments }) {
    const link = await this.store.read(linkIn);
    if (!link) return;
    const files = attachments.length > 0 ? attachments.map(encodeFile) : undefined;
    const body = { ...command, did: me.did, to: link.owner.did, id, ts, files, card: await this.mailbox.returnAddress(me) };
    // With the command's ID as the item's, repeats do not pile up while the agent is off.
    await this.mailbox.post(me, link.owner, id, await signDocument(me, "device-command", body));
  }

  /**
   * @param {Identity} me
   * @param {import("./message.js").Item} item
   */
  async #receive(me, item) {
    const owner = (await this.store.read(linkIn))?.owner;
    const document = owner && (await openItem(me, owner, item).catch(() => undefined));
    if (!owner || document?.did !== owner.did || document.to !== me.did) return;
    const typ = document.typ === "device-notice" ? "device-notice" : "device-result";
    // As in openItem, the box proves the sender of what is too large to verify here.
    const isGenuine = utf8(canonical(document)).length > maxSignedBytes
      ? document.typ === typ
      : await verifyDocument(document, typ, owner.did, maxResultBytes).then(() => true, () => false);
    if (isGenuine) await this.store.write(async (tx) => (typ === "device-notice" ? noteNews(tx) : applyResult(tx, document)));
  }
}

/**
 * @param {Transaction} tx
 * @returns {Promise<Link | undefined>}
 */
const linkIn = (tx) => tx.get("link");

/**
 * @param {Transaction} tx
 * @returns {Promise<OutgoingCommand[]>}
 */
const outboxIn = (tx) => tx.list("outbox/");

/**
 * @param {Transaction} tx
 * @param {string} did
 * @returns {Promise<Thread | undefined>}
 */
const threadIn = (tx, did) => tx.get(`thread/${did}`);

/**
 * Makes every tab fetch what it shows.
 *
 * @param {Transaction} tx
 */
const noteNews = (tx) => tx.put("news", randomID());

/**
 * @param {Transaction} tx
 * @param {Command} command
 * @param {Attachment[]} attachments
 */
async function addCommand(tx, command, attachments) {
  const link = await linkIn(tx);
  if (!link) throw new Error("This browser is not linked.");
  const outgoing = { id: randomID(), to: link.owner.did, ts: now(), command, attachments };
  await enqueue(tx, outgoing);
}

/**
 * Queues a command that changes something.
 *
 * @param {Transaction} tx
 * @param {Command} command
 * @param {Attachment[]} [attachments]
 */
function instruct(tx, command, attachments = []) {
  tx.delete("refusal");
  return addCommand(tx, command, attachments);
}

/**
 * Queues a command that only reads. If the same one is unanswered, its result
 * may already be out of date, so it is marked to be asked once more after that.
 *
 * @param {Transaction} tx
 * @param {Command} question
 */
async function ask(tx, question) {
  if (!(await linkIn(tx))?.confirmed) return;
  const same = (await outboxIn(tx)).find(({ command }) => JSON.stringify(command) === JSON.stringify(question));
  if (same && now() - same.ts < questionLife) {
    if (same.due && !same.again && !question.cursor && question.op !== "attachment") tx.put(`outbox/${same.id}`, { ...same, again: true });
    return;
  }
  if (same) tx.delete(`outbox/${same.id}`);
  await addCommand(tx, question, []);
}

/**
 * @param {Transaction} tx
 * @param {Unchecked} result
 */
async function applyResult(tx, result) {
  /** @type {OutgoingCommand | undefined} */
  const outgoing = await tx.get(`outbox/${stringOf(result.id)}`);
  if (!outgoing) return;
  tx.delete(`outbox/${outgoing.id}`);
  if (result.error) return applyError(tx, outgoing, stringOf(result.error.code), stringOf(result.error.message));
  const { command } = outgoing;
  const { op, cursor, peer = "" } = command;
  const peers = arrayOf(result.conversations).map(decodePeer);
  const messages = arrayOf(result.messages).map(decodeMessage);
  const next = stringOf(result.next);
  const thread = await threadIn(tx, peer);
  if (op === "conversations" || op === "pending") {
    /** @type {List | undefined} */
    const earlier = cursor ? await tx.get(`list/${op}`) : undefined;
    tx.put(`list/${op}`, { peers: merge(earlier?.peers ?? [], peers, ({ did }) => did), next });
  } else if (op === "messages") {
    tx.put(`thread/${peer}`, { peer: peers[0] ?? decodePeer({ did: peer }), ...addPage(thread, messages, next, cursor) });
  } else if (op === "attachment") {
    await keepFile(tx, `file/${peer}/${command.message_id}/${command.index}`, decodeFile({ bytes: "", ...result.file }));
  } else {
    if (op === "link") tx.put("link", { ...(await linkIn(tx)), confirmed: true });
    if (thread) tx.put(`thread/${peer}`, { ...thread, messages: merge(thread.messages, messages, messageKey) });
    noteNews(tx);
  }
  if (outgoing.again) await ask(tx, command);
}

/**
 * @param {Transaction} tx
 * @param {OutgoingCommand} outgoing
 * @param {string} code
 * @param {string} message
 */
async function applyError(tx, { command, attachments }, code, message) {
  if (code === "not_linked" || !(await linkIn(tx))?.confirmed) {
    tx.deleteAll("");
  } else if (command.op === "send") {
    // What was written goes back into the message box.
    /** @type {{text: string} | undefined} */
    const typed = await tx.get(`draft/${command.peer}`);
    tx.put(`draft/${command.peer}`, { text: [command.text, typed?.text].filter(Boolean).join("\n\n"), attachments });
  }
  tx.put("refusal", message || "Your agent refused.");
}

/** @param {Entry} message */
const messageKey = ({ mine, id }) => `${mine}/${id}`;

/**
 * Joins two lists. An element of both takes its place from the first and its value from the second.
 *
 * @template T
 * @param {T[]} first
 * @param {T[]} second
 * @param {(element: T) => string} keyOf
 */
const merge = (first, second, keyOf) => [...new Map([...first, ...second].map((element) => [keyOf(element), element])).values()];

/**
 * Adds a page to a conversation. The latest page keeps the earlier messages
 * only if it overlaps them, since otherwise some in between are unknown.
 *
 * @param {Thread | undefined} thread
 * @param {Entry[]} page
 * @param {string} next
 * @param {string | undefined} cursor
 */
function addPage(thread, page, next, cursor) {
  if (thread && cursor) return { messages: merge(page, thread.messages, messageKey), next };
  const overlap = thread && next ? thread.messages.findIndex((message) => messageKey(message) === messageKey(page[0])) : -1;
  return thread && overlap > 0 ? { messages: [...thread.messages.slice(0, overlap), ...page], next: thread.next } : { messages: page, next };
}

/**
 * @param {Transaction} tx
 * @param {string} key
 * @param {Attachment} attachment
 */
async function keepFile(tx, key, attachment) {
  const keys = [...arrayOf(await tx.get("files")).filter((other) => other !== key), key];
  for (const old of keys.slice(0, -keptFiles)) tx.delete(old);
  tx.put("files", keys.slice(-keptFiles));
  tx.put(key, attachment);
}

/**
 * @param {Unchecked} peer
 * @returns {Peer}
 */
const decodePeer = ({ did, nickname, name, standing, last }) => ({
  did: stringOf(did), name: stringOf(nickname) || stringOf(name), standing: stringOf(standing), last: last && decodeMessage(last),
});

/** @type {Record<string, Entry["status"] | undefined>} */
const statuses = { unsent: "unsent", queued: "sent", held: "held", delivered: "delivered", rejected: "rejected", expired: "failed", inline: "delivered" };

/**
 * @param {Unchecked} message
 * @returns {Entry}
 */
const decodeMessage = (message) => ({
  id: stringOf(message.message_id),
  mine: message.direction === "sent",
  text: [message.text, message.data].map(stringOf).filter(Boolean).join("\n"),
  time: Number(message.time),
  attachments: arrayOf(message.attachments).map(({ name, type, size }) => ({ name: stringOf(name), type: stringOf(type), size: Number(size) })),
  status: statuses[stringOf(message.status)] ?? "sent",
  reason: stringOf(message.reason),
  contextId: stringOf(message.context_id),
});
