// An identity's name, did:key:z6Mk…, which is its Ed25519 public key.

import { concat, fromBase64, fromHex, toHex, utf8 } from "./bytes.js";

const prefix = "did:key:";
const base58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
/** The multicodec prefix of an Ed25519 public key. */
const ed25519Codec = "ed01";

/**
 * The longest text that can be signed or verified here. WebKit on Linux hands the
 * text to libgcrypt, which aborts the whole page at 64 KiB. Safari does not use it.
 */
export const maxSignedBytes = globalThis.navigator?.vendor?.startsWith("Apple") && /Linux|BSD/.test(navigator.platform) ? 65_000 : Infinity;

/**
 * Returns the bytes of a text to sign or verify.
 *
 * @param {string} text
 */
export function signedBytes(text) {
  const bytes = utf8(text);
  if (bytes.length > maxSignedBytes) throw new Error("This browser cannot sign or verify so large a message.");
  return bytes;
}

/** @param {Uint8Array} publicKey */
export function didOf(publicKey) {
  let digits = "";
  for (let n = BigInt(`0x${ed25519Codec}${toHex(publicKey)}`); n > 0n; n /= 58n) digits = base58[Number(n % 58n)] + digits;
  return `${prefix}z${digits}`;
}

/**
 * Throws unless did is the DID of an Ed25519 key.
 *
 * @param {string} did
 */
export function publicKeyOf(did) {
  const digits = /^did:key:z([1-9A-HJ-NP-Za-km-z]{47})$/.exec(did)?.[1] ?? "";
  const hex = [...digits].reduce((n, digit) => n * 58n + BigInt(base58.indexOf(digit)), 0n).toString(16);
  if (hex.length !== 68 || !hex.startsWith(ed25519Codec)) throw new Error("This is not a DID that starts did:key:z6Mk.");
  return fromHex(hex.slice(ed25519Codec.length));
}

/**
 * Returns the part of a DID that addresses use.
 *
 * @param {string} did
 */
export const zKeyOf = (did) => did.slice(prefix.length);

const fieldPrime = 2n ** 255n - 19n;
const orderEightY = 2707385501144840649318225287225658788936804267575313519463743609750303402022n;
const smallOrderYs = [0n, 1n, fieldPrime - 1n, orderEightY, fieldPrime - orderEightY];

/**
 * Anyone can sign with a point of small order, and not every WebCrypto refuses one.
 *
 * @param {Uint8Array} point Its y in little-endian order, and the sign of x in the top bit.
 */
function hasSmallOrder(point) {
  const y = BigInt.asUintN(255, BigInt(`0x${toHex(concat(point).reverse())}`));
  return smallOrderYs.includes(y % fieldPrime);
}

/**
 * Throws unless sig is did's signature of text.
 *
 * @param {string} did
 * @param {unknown} sig
 * @param {string} text
 */
export async function verifySignature(did, sig, text) {
  const publicKey = publicKeyOf(did);
  if (typeof sig === "string" && /^[A-Za-z0-9+/]{85}[AQgw]==$/.test(sig)) {
    const bytes = fromBase64(sig);
    if (!hasSmallOrder(publicKey) && !hasSmallOrder(bytes.subarray(0, 32))) {
      const key = await crypto.subtle.importKey("raw", publicKey, "Ed25519", false, ["verify"]);
      if (await crypto.subtle.verify("Ed25519", key, bytes, signedBytes(text))) return;
    }
  }
  throw new Error("The signature does not match.");
}
