// A browser honours <a download> only for a file from the page's own origin, and
// a sandboxed page has none, so a click would open the file instead. This fetches
// the file and saves the copy.
(() => {
  "use strict";
  const installed = Symbol.for("relayd.downloads");
  if (window.origin !== "null" || installed in window) return;
  Object.defineProperty(window, installed, { value: true });

  // The copy is held in memory until it is saved, so a larger file is opened as usual.
  const MAX_BYTES = 256 << 20;
  const KEEP_MS = 60_000;
  const { click } = HTMLElement.prototype;

  /**
   * @param {unknown} node
   * @returns {node is HTMLAnchorElement | HTMLAreaElement}
   */
  const isDownload = (node) =>
    (node instanceof HTMLAnchorElement || node instanceof HTMLAreaElement) &&
    node.hasAttribute("download") &&
    node.protocol === location.protocol &&
    node.host === location.host;

  /** @param {HTMLAnchorElement | HTMLAreaElement} link */
  async function save({ href, download, pathname }) {
    try {
      const response = await fetch(href);
      if (!response.ok || Number(response.headers.get("Content-Length")) > MAX_BYTES) {
        await response.body?.cancel();
        location.assign(href);
        return;
      }
      const copy = URL.createObjectURL(await response.blob());
      const name = download || decodeURIComponent(pathname.slice(pathname.lastIndexOf("/") + 1));
      click.call(Object.assign(document.createElement("a"), { href: copy, download: name }));
      setTimeout(() => URL.revokeObjectURL(copy), KEEP_MS);
    } catch {
      // The browser then shows the file, or says why it cannot.
      location.assign(href);
    }
  }

  /** @param {Event} event */
  function intercept(event) {
    const link = event.composedPath().find(isDownload);
    if (!link || event.defaultPrevented) return;
    event.preventDefault();
    save(link);
  }

  window.addEventListener("click", intercept);
  // A script often clicks a link that is in no document, and that click never reaches the window.
  HTMLAnchorElement.prototype.click = function () {
    if (!this.isConnected) this.addEventListener("click", intercept, { once: true });
    click.call(this);
  };
})();
