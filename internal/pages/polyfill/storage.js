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

  /**
   * The items of each stand-in.
   *
   * @type {WeakMap<object, Map<string, string>>}
   */
  const itemsOf = new WeakMap();

  /** A Storage whose items are also its properties, as the real one's are. */
  function memoryStorage() {
    /** @type {Map<string, string>} */
    const items = new Map();
    /** @type {(target: object, key: string | symbol) => boolean} */
    const isItem = (target, key) => typeof key === "string" && items.has(key) && !(key in target);
    const storage = new Proxy(Object.create(Storage.prototype), {
      get: (target, key, self) => (isItem(target, key) ? items.get(String(key)) : Reflect.get(target, key, self)),
      set: (target, key, value) => (typeof key === "string" ? Boolean(items.set(key, String(value))) : Reflect.set(target, key, value)),
      defineProperty: (target, key, property) =>
        typeof key === "string" ? Boolean(items.set(key, String(property.value))) : Reflect.defineProperty(target, key, property),
      deleteProperty: (target, key) => (isItem(target, key) ? items.delete(String(key)) : Reflect.deleteProperty(target, key)),
      has: (target, key) => key in target || isItem(target, key),
      ownKeys: (target) => [...[...items.keys()].filter((key) => isItem(target, key)), ...Reflect.ownKeys(target)],
      getOwnPropertyDescriptor: (target, key) =>
        isItem(target, key)
          ? { value: items.get(String(key)), writable: true, enumerable: true, configurable: true }
          : Reflect.getOwnPropertyDescriptor(target, key),
    });
    itemsOf.set(storage, items);
    return storage;
  }

  /**
   * Makes Storage.prototype work on the stand-ins, since libraries call and
   * wrap the methods there. No real Storage exists in the sandbox.
   */
  function replaceStorageMethods() {
    /** @param {object} storage */
    function items(storage) {
      const found = itemsOf.get(storage);
      if (!found) throw new TypeError("Illegal invocation");
      return found;
    }
    /** @type {Pick<Storage, "key" | "getItem" | "setItem" | "removeItem" | "clear">} */
    const methods = {
      key(index) {
        return [...items(this).keys()][index >>> 0] ?? null;
      },
      getItem(key) {
        return items(this).get(String(key)) ?? null;
      },
      setItem(key, value) {
        items(this).set(String(key), String(value));
      },
      removeItem(key) {
        items(this).delete(String(key));
      },
      clear() {
        items(this).clear();
      },
    };
    Object.assign(Storage.prototype, methods);
    Object.defineProperty(Storage.prototype, "length", {
      get() {
        return items(this).size;
      },
    });
  }

  /** Lets a StorageEvent name a stand-in, as those that VueUse sends do. */
  function replaceStorageEvent() {
    window.StorageEvent = class StorageEvent extends window.StorageEvent {
      /**
       * @param {string} type
       * @param {StorageEventInit} [init]
       */
      constructor(type, init) {
        super(type, { ...init, storageArea: null });
        Object.defineProperty(this, "storageArea", { value: init?.storageArea ?? null, enumerable: true });
      }
    };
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

  const missing = ["localStorage", "sessionStorage"].filter((name) => forbidden(window, name));
  for (const name of missing) Object.defineProperty(window, name, { value: memoryStorage(), enumerable: true, configurable: true });
  if (missing.length > 0) {
    replaceStorageMethods();
    replaceStorageEvent();
  }
  if (forbidden(document, "cookie")) Object.defineProperty(Document.prototype, "cookie", memoryCookies());

  // These cannot be imitated, and fail only once they are used. Without them, a
  // library's feature test says no, and it falls back to what is above.
  if (window.origin !== "null") return;
  for (const name of ["serviceWorker", "locks", "storage"]) Reflect.deleteProperty(Navigator.prototype, name);
  for (const name of ["caches", "cookieStore", "SharedWorker", "webkitIndexedDB", "openDatabase"]) Reflect.deleteProperty(window, name);
  // Scripts test this one by its bare name, which must not throw.
  Object.defineProperty(window, "indexedDB", { value: undefined, writable: true, configurable: true });
})();
