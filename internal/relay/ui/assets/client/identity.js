// The two private keys of an identity: one signs, and one seals and opens mail.

import { concat, fromBase64, fromHex, sha256, toBase64, toHex, utf8 } from "./bytes.js";
import { didOf, signedBytes } from "./did.js";

/** @typedef {import("./bytes.js").Bytes} Bytes */

/**
 * An identity in the form that IndexedDB keeps. WebKit reads a record that has
 * an X25519 key back as null, so that key is wrapped under an AES key.
 *
 * @typedef {object} StoredKeys
 * @property {string} did
 * @property {string} encPub
 * @property {CryptoKey} signingKey
 * @property {CryptoKey} wrappingKey
 * @property {Bytes} nonce
 * @property {ArrayBuffer} wrappedBoxKey
 */

/** The one box that WebCrypto can open, as a card names it. */
export const boxName = "aes-256-gcm";

const boxInfo = "relayd-box-aes-v1";
const nonceBytes = 12;
const aes = { name: "AES-GCM", length: 256 };

const newNonce = () => crypto.getRandomValues(new Uint8Array(nonceBytes));

/** @param {CryptoKey} key */
const rawBytes = async (key) => new Uint8Array(await crypto.subtle.exportKey("raw", key));

/**
 * Makes the keys of a new identity. Neither stored key can be exported.
 *
 * @returns {Promise<StoredKeys>}
 */
export async function generateKeys() {
  // WebKit fails about one time in 150, and succeeds when it is asked again.
  for (let tries = 1; ; tries++) {
    try {
      const signing = await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]);
      const box = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("X25519", true, ["deriveBits"]));
      const wrappingKey = await crypto.subtle.generateKey(aes, false, ["wrapKey", "unwrapKey"]);
      const nonce = newNonce();
      const keys = {
        did: didOf(await rawBytes(signing.publicKey)),
        encPub: toHex(await rawBytes(box.publicKey)),
        signingKey: signing.privateKey,
        wrappingKey,
        nonce,
        wrappedBoxKey: await crypto.subtle.wrapKey("pkcs8", box.privateKey, wrappingKey, { name: aes.name, iv: nonce }),
      };
      await Identity.fromKeys(keys);
      return keys;
    } catch (error) {
      if (tries === 5) throw error;
    }
  }
}

/**
 * Imports 32 private bytes, behind the PKCS #8 header of RFC 8410.
 *
 * @param {"Ed25519" | "X25519"} algorithm
 * @param {Bytes} secret
 */
async function importPair(algorithm, secret) {
  const signs = algorithm === "Ed25519";
  const pkcs8 = concat(fromHex(`302e020100300506032b65${signs ? "70" : "6e"}04220420`), secret);
  const privateKey = await crypto.subtle.importKey("pkcs8", pkcs8, algorithm, true, [signs ? "sign" : "deriveBits"]);
  const { x = "" } = await crypto.subtle.exportKey("jwk", privateKey);
  return { privateKey, publicKey: fromBase64(`${x.replaceAll("-", "+").replaceAll("_", "/")}=`) };
}

export class Identity {
  #signingKey;
  #boxKey;

  /**
   * @param {string} did
   * @param {string} encPub The public X25519 key, in hex.
   * @param {CryptoKey} signingKey
   * @param {CryptoKey} boxKey
   */
  constructor(did, encPub, signingKey, boxKey) {
    this.did = did;
    this.encPub = encPub;
    this.#signingKey = signingKey;
    this.#boxKey = boxKey;
  }

  /** @param {StoredKeys} keys */
  static async fromKeys({ did, encPub, signingKey, wrappingKey, nonce, wrappedBoxKey }) {
    const wrapping = { name: aes.name, iv: nonce };
    const boxKey = await crypto.subtle.unwrapKey("pkcs8", wrappedBoxKey, wrappingKey, wrapping, "X25519", false, ["deriveBits"]);
    return new Identity(did, encPub, signingKey, boxKey);
  }

  /**
   * Derives both keys as the network does, for a program that keeps its own secret.
   *
   * @param {Bytes} seed 32 random bytes.
   */
  static async fromSeed(seed) {
    if (seed.length !== 32) throw new Error(`A seed has 32 bytes, and this one has ${seed.length}.`);
    const signing = await importPair("Ed25519", seed);
    const box = await importPair("X25519", await sha256(concat(utf8("agentnet-x25519:"), seed)));
    return new Identity(didOf(signing.publicKey), toHex(box.publicKey), signing.privateKey, box.privateKey);
  }

  /** @param {string} text */
  async sign(text) {
    return toBase64(new Uint8Array(await crypto.subtle.sign("Ed25519", this.#signingKey, signedBytes(text))));
  }

  /**
   * Returns a box that only the holder of encPub can open.
   *
   * @param {string} encPub
   * @param {Bytes} plaintext
   */
  async seal(encPub, plaintext) {
    const iv = newNonce();
    const sealed = await crypto.subtle.encrypt({ name: aes.name, iv }, await this.#sharedKey(encPub), plaintext);
    return toBase64(concat(iv, new Uint8Array(sealed)));
  }

  /**
   * Returns what the holder of encPub sealed.
   *
   * @param {string} encPub
   * @param {string} blob
   */
  async open(encPub, blob) {
    const bytes = fromBase64(blob);
    const iv = bytes.subarray(0, nonceBytes);
    return crypto.subtle.decrypt({ name: aes.name, iv }, await this.#sharedKey(encPub), bytes.subarray(nonceBytes));
  }

  /** @param {string} encPub */
  async #sharedKey(encPub) {
    const theirs = await crypto.subtle.importKey("raw", fromHex(encPub), "X25519", false, []);
    const secret = await crypto.subtle.deriveBits({ name: "X25519", public: theirs }, this.#boxKey, 256);
    const material = await crypto.subtle.importKey("raw", secret, "HKDF", false, ["deriveKey"]);
    const hkdf = { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info: utf8(boxInfo) };
    return crypto.subtle.deriveKey(hkdf, material, aes, false, ["encrypt", "decrypt"]);
  }
}
