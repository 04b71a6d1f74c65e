// Strict JSON, and the canonical form that signatures cover.
//
// JSON.parse alone cannot verify a signature: it reads 1.0 as 1, and lets a
// repeated member name hide the first one.

const maxDepth = 32;
const maxMembers = 100_000;

/**
 * JSON from someone else, whose members have not been checked.
 *
 * @typedef {any} Unchecked
 */

/** A number that is not a safe integer in its usual spelling. It keeps the spelling that was signed. */
class NumberLiteral {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  valueOf() {
    return Number(this.text);
  }
}

/**
 * @param {unknown} value
 * @returns {boolean}
 */
export const isNumber = (value) => typeof value === "number" || value instanceof NumberLiteral;

/**
 * Returns value if it is a string, and otherwise the empty string.
 *
 * @param {unknown} value
 */
export const stringOf = (value) => (typeof value === "string" ? value : "");

/**
 * Returns value if it is an array, and otherwise an empty one.
 *
 * @param {unknown} value
 * @returns {Unchecked[]}
 */
export const arrayOf = (value) => (Array.isArray(value) ? value : []);

/** @param {string} text */
function wellFormed(text) {
  if (/\p{Surrogate}/u.test(text)) throw new Error("The text has half of a surrogate pair.");
  return text;
}

/**
 * Reads one JSON value. Objects have no prototype, so any member name is safe.
 *
 * @param {string} text
 * @returns {Unchecked}
 */
export function parseJSON(text) {
  // This checks the grammar, so below it is enough to find the tokens.
  JSON.parse(text);
  const tokens = text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[\w.+-]+/gs);
  const next = () => tokens.next().value?.[0] ?? "";
  let members = 0;

  /**
   * @param {string} token
   * @param {number} depth
   * @returns {Unchecked}
   */
  function value(token, depth) {
    if (token !== "[" && token !== "{") {
      const scalar = JSON.parse(token);
      if (typeof scalar === "string") return wellFormed(scalar);
      const isExact = Number.isSafeInteger(scalar) && String(scalar) === token;
      return typeof scalar === "number" && !isExact ? new NumberLiteral(token) : scalar;
    }
    if (depth === maxDepth) throw new Error(`The JSON is nested deeper than ${maxDepth}.`);
    if (token === "[") {
      const array = [];
      for (let item = next(); item !== "]"; item = next()) array.push(value(item, depth + 1));
      return array;
    }
    const object = Object.create(null);
    for (let quoted = next(); quoted !== "}"; quoted = next()) {
      const name = value(quoted, depth);
      if (name in object) throw new Error("The JSON has a member name twice.");
      if (++members > maxMembers) throw new Error(`The JSON has more than ${maxMembers} members.`);
      object[name] = value(next(), depth + 1);
    }
    return object;
  }
  return value(next(), 0);
}

/**
 * Orders by code point. The default order is by UTF-16 unit, which differs.
 *
 * @param {string} a
 * @param {string} b
 */
function byCodePoint(a, b) {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

/**
 * Returns the canonical text of a value, leaving out members that are
 * undefined. A number must be a safe integer, unless {@link parseJSON} read it.
 *
 * @param {unknown} value
 * @returns {string}
 */
export function canonical(value) {
  if (value instanceof NumberLiteral) return value.text;
  if (typeof value === "string") return JSON.stringify(wellFormed(value));
  if (value === null || typeof value === "boolean" || Number.isSafeInteger(value)) return String(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (typeof value !== "object") throw new Error(`${String(value)} cannot be signed: only integers within ±(2^53-1) can.`);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  members.sort(([a], [b]) => byCodePoint(a, b));
  return `{${members.map(([name, member]) => `${canonical(name)}:${canonical(member)}`).join(",")}}`;
}
