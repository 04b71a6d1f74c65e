// Gives client.js input that it must refuse. The argument is its path.

import assert from "node:assert/strict";

/** @type {typeof import("../../../internal/relay/ui/assets/client.js")} */
const client = await import(process.argv[2]);
const { canonical, parseJSON } = client;

const nested = (/** @type {number} */ depth) => "[".repeat(depth) + "]".repeat(depth);
for (const text of ['{"a":1,"a":2}', '{"a":1,"\\u0061":2}', '"\\ud800"', '{"\\udc00":1}', "\ufeff{}", "{} {}", "[1,]", "01", nested(33)]) {
  assert.throws(() => parseJSON(text), text);
}
for (const text of [nested(32), '{"__proto__":{"a":1.0},"constructor":[-0,1e2,"]","\\""]}', `"${"\\n".repeat(500_000)}"`]) {
  assert.equal(canonical(parseJSON(text)), text);
}
for (const number of [0.5, 2 ** 53, NaN]) assert.throws(() => canonical({ number }));

// A seeded property: whatever JSON.parse reads, parseJSON reads as the same value.
let seed = 1;
const pick = (/** @type {number} */ n) => (seed = (seed * 48_271) % 2_147_483_647) % n;
const letters = ['"', "\\", "{", "]", ",", ":", "a", "1", "é", "\n", "\u2028", "😀", "\uffff"];
const word = () => Array.from({ length: pick(5) }, () => letters[pick(letters.length)]).join("");
/** @type {(depth: number) => unknown} */
const value = (depth) => [
  word, () => pick(99) - 50, () => (pick(99) - 50) / 7e22, () => null, () => pick(2) === 0,
  () => Array.from({ length: pick(4) }, () => value(depth + 1)),
  () => Object.fromEntries(Array.from({ length: pick(4) }, () => [word(), value(depth + 1)])),
][pick(depth < 4 ? 7 : 5)]();
for (let i = 0; i < 2000; i++) {
  const original = value(0);
  assert.deepEqual(JSON.parse(canonical(parseJSON(JSON.stringify(original, null, pick(3))))), original);
}

const signer = await client.Identity.fromSeed(new Uint8Array(32));
const sig = await signer.sign("text");
await client.verifySignature(signer.did, sig, "text");
const strayBits = sig.slice(0, 85) + String.fromCharCode(sig.charCodeAt(85) + 1) + "==";
for (const spelling of [sig.slice(0, -2), `${sig}\n`, strayBits, null]) await assert.rejects(client.verifySignature(signer.did, spelling, "text"));

// With a key of small order, a signature whose R has small order and whose S is 0 fits one text in a few.
const smallOrder = [
  `01${"00".repeat(31)}`, `ec${"ff".repeat(30)}7f`, "00".repeat(32), `${"00".repeat(31)}80`, `ee${"ff".repeat(30)}7f`,
  "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a", "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc85",
].map((point) => Buffer.from(point, "hex"));
for (const key of smallOrder) {
  for (const r of smallOrder) {
    const forged = Buffer.concat([r, Buffer.alloc(32)]).toString("base64");
    for (let text = 0; text < 16; text++) await assert.rejects(client.verifySignature(client.didOf(key), forged, String(text)));
  }
}
