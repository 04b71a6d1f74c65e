// The WebMCP tool registry, at document.modelContext and navigator.modelContext.
//
// It is always installed, so that every tool is in one place whatever else is
// there: it passes each tool on to the browser's own registry, if any, and the
// @mcp-b/global shim, loaded after it, takes it for the browser's and passes
// each tool on to it. It uses no network.
//
// A program that drives the browser finds a Driver at
// window[Symbol.for("relayd.webmcp")]. Running this script twice does no harm.
(() => {
  "use strict";

  /**
   * @typedef {object} Tool
   * @property {string} name
   * @property {string} description
   * @property {string} [title]
   * @property {object} [inputSchema]
   * @property {{readOnlyHint?: boolean}} [annotations]
   * @property {(input: object, client: object) => unknown} execute
   *
   * @typedef {Omit<Tool, "execute">} Listing
   * @typedef {{signal?: AbortSignal}} Options
   * @typedef {{registerTool(tool: Tool, options: Options): unknown}} Registry
   *
   * @typedef {object} Driver
   * @property {() => Listing[]} list The tools, by name.
   * @property {(name: string, input?: object) => Promise<unknown>} call Resolves to just what the tool returned.
   */

  const driverKey = Symbol.for("relayd.webmcp");
  if (driverKey in window) return;

  // Or else the shim's schema library tries eval, which the policy reports.
  if (!("__zod_globalConfig" in window)) Object.assign(window, { __zod_globalConfig: { jitless: true } });

  // The shim refuses every tool where this is false, as it is on an origin without
  // HTTPS, and in Firefox behind a relay that sends no Origin-Agent-Cluster. The
  // shim accepts a browser that does not have the flag.
  if (Reflect.get(window, "originAgentCluster") === false) {
    Object.defineProperty(window, "originAgentCluster", { value: undefined, configurable: true });
  }

  /** @returns {Registry | undefined} */
  const current = () => Reflect.get(document, "modelContext") ?? Reflect.get(navigator, "modelContext");
  const native = current();

  /** @type {Map<string, {listing: Listing, tool: Tool, removal: AbortController}>} */
  const tools = new Map();
  const client = { requestUserInteraction: async (/** @type {() => unknown} */ ask) => ask() };

  /** @type {Driver} */
  const driver = {
    list: () => structuredClone([...tools.values()].map((t) => t.listing)).sort((a, b) => (a.name < b.name ? -1 : 1)),
    async call(name, input = {}) {
      const entry = tools.get(name);
      if (!entry) throw new DOMException(`This page has no tool named "${name}".`, "NotFoundError");
      return entry.tool.execute(input, client);
    },
  };

  /**
   * Checks a tool, and copies what describes it.
   *
   * @param {Tool} tool
   * @returns {Listing}
   */
  function describe({ name, title, description, inputSchema = { type: "object", properties: {} }, annotations, execute }) {
    if (typeof name !== "string" || !/^[\w.-]{1,128}$/.test(name)) {
      throw new TypeError('A tool needs a name of 1 to 128 letters, digits, "_", "-" or ".".');
    }
    if (typeof description !== "string" || description === "") throw new TypeError(`Tool "${name}" needs a description.`);
    if (typeof execute !== "function") throw new TypeError(`Tool "${name}" needs an execute function.`);
    if (typeof inputSchema !== "object" || !inputSchema) throw new TypeError(`The inputSchema of "${name}" must be an object.`);
    if (tools.has(name)) throw new DOMException(`Tool "${name}" is already registered.`, "InvalidStateError");
    return JSON.parse(JSON.stringify({ name, title, description, inputSchema, annotations }));
  }

  /**
   * @param {Tool} tool
   * @param {Options} [options]
   */
  async function registerTool(tool, options) {
    const listing = describe(tool);
    options?.signal?.throwIfAborted();
    const { name } = listing;
    const removal = new AbortController();
    tools.set(name, { listing, tool, removal });
    options?.signal?.addEventListener("abort", () => unregisterTool(name), { signal: removal.signal });
    changed();
    try {
      const execute = (/** @type {object} */ input) => driver.call(name, input);
      await native?.registerTool({ ...listing, execute }, { ...options, signal: removal.signal });
    } catch (error) {
      // The tool still works through this registry and the shim.
      if (!removal.signal.aborted) console.warn(`The browser's own WebMCP refused tool "${name}":`, error);
    }
  }

  /** @param {string} name */
  function unregisterTool(name) {
    tools.get(name)?.removal.abort();
    if (tools.delete(name)) changed();
  }

  function changed() {
    queueMicrotask(() => context.dispatchEvent(new Event("toolchange")));
  }

  // What earlier drafts of WebMCP had, and pages still call.
  const earlier = {
    unregisterTool,
    clearContext: () => [...tools.keys()].forEach(unregisterTool),
    provideContext(/** @type {{tools?: Tool[]}} */ provided = {}) {
      earlier.clearContext();
      for (const tool of provided.tools ?? []) registerTool(tool);
    },
  };

  const context = Object.assign(new EventTarget(), earlier, {
    registerTool,
    ontoolchange: /** @type {((event: Event) => void) | null} */ (null),
    getTools: async () => driver.list().map((listing) => ({ ...listing, origin: location.origin, window })),
    /**
     * @param {{name: string}} tool One of getTools().
     * @param {string | object} [input]
     */
    async executeTool(tool, input) {
      const result = await driver.call(tool.name, typeof input === "string" ? JSON.parse(input) : input);
      return typeof result === "object" ? JSON.stringify(result) : String(result);
    },
  });
  context.addEventListener("toolchange", (event) => context.ontoolchange?.(event));

  Object.defineProperty(window, driverKey, { value: Object.freeze(driver) });
  for (const owner of [document, navigator]) {
    Object.defineProperty(owner, "modelContext", { value: context, enumerable: true, configurable: true, writable: true });
  }

  // The shim puts an object of its own in front, which lacks the earlier
  // methods. A script's load event comes before the next script runs.
  document.addEventListener(
    "load",
    () => {
      const front = current();
      if (front && !("provideContext" in front)) Object.assign(front, earlier);
    },
    true,
  );
})();
