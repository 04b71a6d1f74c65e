// To a sandboxed page even its own worker script is cross-origin, so
// `new Worker(url)` throws. This starts the worker from a blob that then loads
// the script. The worker inherits the page's Content-Security-Policy.
(() => {
  "use strict";
  const wrapped = Symbol.for("relayd.worker");
  if (window.origin !== "null" || typeof Worker !== "function" || wrapped in Worker) return;

  /**
   * Runs inside the worker, as source text, so it can use nothing outside itself.
   * A blob is no base for relative addresses: this makes the script's own one.
   *
   * @param {string} script
   * @param {boolean} isModule
   */
  function start(script, isModule) {
    const scope = /** @type {typeof globalThis & {importScripts(...urls: string[]): void}} */ (globalThis);
    const { importScripts, fetch, Request } = scope;
    const { open } = XMLHttpRequest.prototype;
    const absolute = (/** @type {string | URL} */ url) => new URL(url, script).href;
    const target = (/** @type {RequestInfo | URL} */ input) => (input instanceof Request ? input : absolute(input));

    Object.defineProperty(scope, "location", { value: new URL(script), configurable: true });
    scope.importScripts = (...urls) => importScripts(...urls.map(absolute));
    scope.fetch = async (input, init) => fetch(target(input), init);
    scope.Request = new Proxy(Request, { construct: (_, [input, init]) => new Request(target(input), init) });
    XMLHttpRequest.prototype.open = new Proxy(open, {
      apply: (_, request, [method, url, ...rest]) => Reflect.apply(open, request, [method, absolute(url), ...rest]),
    });
    if (!isModule) {
      importScripts(script);
      return;
    }

    // Messages wait until the module has run and can have added its listener.
    /** @type {MessageEvent[]} */
    const early = [];
    const hold = (/** @type {MessageEvent} */ event) => {
      event.stopImmediatePropagation();
      early.push(event);
    };
    scope.addEventListener("message", hold);
    import(script).then(() => {
      scope.removeEventListener("message", hold);
      for (const { data, ports } of early) scope.dispatchEvent(new MessageEvent("message", { data, ports: [...ports] }));
    }, reportError);
  }

  window.Worker = class Worker extends window.Worker {
    static [wrapped] = true;

    /**
     * @param {string | URL} url
     * @param {WorkerOptions} [options]
     */
    constructor(url, options) {
      const script = new URL(url, document.baseURI);
      if (script.protocol !== location.protocol || script.host !== location.host) {
        super(url, options);
        return;
      }
      const source = `(${start})(${JSON.stringify(script.href)}, ${options?.type === "module"});`;
      const blob = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
      // A module worker cannot start from the blob of a page with no origin.
      super(blob, { ...options, type: "classic" });
      URL.revokeObjectURL(blob);
    }
  };
})();
