// Checks client.js against the network's public vectors. The arguments are the paths of both.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

/** @type {typeof import("../../../internal/relay/ui/assets/client.js")} */
const client = await import(process.argv[2]);
const text = readFileSync(process.argv[3], "utf8");
// Read this way, a number keeps its spelling.
const vectors = client.parseJSON(text);
const hex = (/** @type {string} */ digits) => new Uint8Array(Buffer.from(digits, "hex"));

/**
 * @param {string} name
 * @param {any[]} cases
 * @param {(vector: any) => unknown} check
 */
async function each(name, cases, check) {
  assert.ok(cases.length > 0, `there are no vectors for ${name}`);
  for (const vector of cases) await check(vector);
  console.log(`${name}: ${cases.length}`);
}

await each("canonical JSON", vectors.canonical, (v) => assert.equal(client.canonical(v.payload), v.canonical));
await each("numbers", vectors.numberHazards, (v) => assert.equal(client.canonical(client.parseJSON(v.pythonCanonical)), v.pythonCanonical));
await each("DIDs", vectors.did, (v) => {
  if (v.curve !== "ed25519") return assert.throws(() => client.publicKeyOf(v.did));
  assert.equal(client.didOf(hex(v.publicHex)), v.did);
  assert.deepEqual(client.publicKeyOf(v.did), hex(v.publicHex));
});
await each("signed text of messages", vectors.envelope, (v) => assert.equal(client.signedText(v), v.signingPayload));
await each("cards", vectors.cardpub, async ({ card, ts, sig }) => {
  const envelope = { v: 1, typ: "agentcard", card, ts, sig };
  assert.equal((await client.verifyCard(envelope, card.did)).name, card.name);
  await assert.rejects(client.verifyCard({ ...envelope, ts: ts + 1 }, card.did));
});

const sender = await client.Identity.fromSeed(hex(vectors.relay.seedA));
await each("items", vectors.relay.send, async (v) => {
  assert.equal(client.itemText(v), v.sendSigMsg);
  assert.equal(await sender.sign(v.sendSigMsg), v.sig);
  await client.verifySignature(v.from, v.sig, v.sendSigMsg);
});
await each("listen tokens", vectors.relay.listen, async (v) => {
  assert.equal(client.tokenText(v.did, v.minute * 60 + 59, v.relayUrl), v.listenTokenMsg);
  assert.equal(await sender.sign(v.listenTokenMsg), v.token);
});

// The boxes of the vectors are ChaCha20, which WebCrypto lacks. Their keys are the same.
await each("box keys", ["sender", "recipient"], async (side) => {
  assert.equal((await client.Identity.fromSeed(hex(vectors.cryptobox[`${side}Seed`]))).encPub, vectors.cryptobox[`${side}EncPub`]);
});
await each("messages to refuse", vectors.reject.message, async ({ input, recipientDid }) => {
  await assert.rejects(client.verifyMessage(client.encodeMessage(input), recipientDid ?? input.to), /signature|someone else/);
  // This one is good for its real recipient, which shows that the others fail for their own reasons.
  if (recipientDid) await client.verifyMessage(client.encodeMessage(input), input.to);
});
