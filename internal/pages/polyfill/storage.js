// A sandboxed page has no origin, so merely looking at its storage throws, and
// that ends the script of many a theme. This gives it storage and cookies that
// last until the page is left. Where the real ones work, they are left alone.
(() => {
  "use strict";

  /**
   * @param {object} owner
   * @param {string} name
   */
  function forbidden(owner, name) {
    try {
      Reflect.get(owner, name);
      return false;
    } catch {
      return true;
    }
  }

  /** A Storage whose items are also its properties, as the real one's are. */
  function memoryStorage() {
    /** @type {Map<string, string>} */
    const items = new Map();
    const methods = {
      get length() {
        return items.size;
      },
      key: (/** @type {number} */ index) => [...items.keys()][index] ?? null,
      getItem: (/** @type {unknown} */ key) => items.get(String(key)) ?? null,
      setItem(/** @type {unknown} */ key, /** @type {unknown} */ value) {
        items.set(String(key), String(value));
      },
      removeItem(/** @type {unknown} */ key) {
        items.delete(String(key));
      },
      clear: () => items.clear(),
    };
    return new Proxy(Object.create(Storage.prototype), {
      get: (_, key) => (key in methods ? Reflect.get(methods, key) : items.get(String(key))),
      set: (_, key, value) => (methods.setItem(key, value), true),
      deleteProperty: (_, key) => (methods.removeItem(key), true),
      has: (_, key) => key in methods || items.has(String(key)),
      ownKeys: () => [...items.keys()],
      getOwnPropertyDescriptor: (_, key) =>
        items.has(String(key))
          ? { value: items.get(String(key)), writable: true, enumerable: true, configurable: true }
          : undefined,
    });
  }

  /** @returns {PropertyDescriptor} */
  function memoryCookies() {
    /** @type {Map<string, {value: string, expires: number}>} */
    const jar = new Map();
    /** @param {string} text */
    const pair = (text) => {
      const at = text.indexOf("=");
      return at < 0 ? ["", text.trim()] : [text.slice(0, at).trim(), text.slice(at + 1).trim()];
    };
    return {
      configurable: true,
      get: () =>
        [...jar]
          .filter(([, cookie]) => cookie.expires > Date.now())
          .map(([name, { value }]) => (name ? `${name}=${value}` : value))
          .join("; "),
      set(/** @type {unknown} */ line) {
        const [[name, value], ...rest] = String(line).split(";").map(pair);
        const attributes = new Map(rest.map(([key, text]) => [key.toLowerCase(), text]));
        const ends = [
          Date.now() + 1000 * parseInt(attributes.get("max-age") ?? "", 10),
          Date.parse(attributes.get("expires") ?? ""),
        ];
        jar.set(name, { value, expires: ends.find((end) => !Number.isNaN(end)) ?? Infinity });
      },
    };
  }

  for (const name of ["localStorage", "sessionStorage"]) {
    if (forbidden(window, name)) {
      Object.defineProperty(window, name, { value: memoryStorage(), enumerable: true, configurable: true });
    }
  }
  if (forbidden(document, "cookie")) Object.defineProperty(document, "cookie", memoryCookies());

  // These cannot be imitated. Without them, a page's feature test says no.
  if (forbidden(navigator, "serviceWorker")) Reflect.deleteProperty(Navigator.prototype, "serviceWorker");
  if (forbidden(window, "caches")) Reflect.deleteProperty(window, "caches");
})();
