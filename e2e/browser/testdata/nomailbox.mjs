// Plays a relay that takes a card and still has no mailbox for it. The argument is the path of client.js.

import assert from "node:assert/strict";

/** @type {typeof import("../../../internal/relay/ui/assets/client.js")} */
const { Visitor } = await import(process.argv[2]);
globalThis.fetch = async (/** @type {unknown} */ url) =>
  String(url).includes("/listen") ? Response.json({ error: "no_mailbox" }, { status: 404 }) : Response.json({ peer_id: "peer" });

const { mailbox } = new Visitor({ relay: "http://127.0.0.1" });
await mailbox.ensureIdentity();
await assert.rejects(mailbox.sync(), { code: "no_mailbox" });
