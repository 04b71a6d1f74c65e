// A browser lets <use href="icons.svg#name"> load only from the page's own
// origin, and a sandboxed page has none. This copies the file into the page,
// out of sight, and points each <use> at the copy.
(() => {
  "use strict";
  if (window.origin !== "null") return;

  /** @type {Map<string, Promise<Element>>} */
  const sheets = new Map();
  /** @type {Map<string, Promise<string>>} */
  const ids = new Map();

  /** @param {string} file */
  async function load(file) {
    const sheet = new DOMParser().parseFromString(await (await fetch(file)).text(), "image/svg+xml").documentElement;
    // Under display:none its gradients would not paint.
    sheet.setAttribute("style", "position:absolute;width:0;height:0;overflow:hidden");
    sheet.setAttribute("aria-hidden", "true");
    // At the very end, none of its ids hides one of the page's.
    return document.documentElement.appendChild(sheet);
  }

  /**
   * Gives a symbol an id that neither the page nor another file has.
   *
   * @param {URL} url
   * @param {string} id
   */
  async function adopt(url, id) {
    const file = url.href.split("#")[0];
    const loading = sheets.get(file) ?? load(file);
    sheets.set(file, loading);
    const sheet = await loading;
    const symbol = sheet.querySelector(`#${CSS.escape(decodeURIComponent(url.hash.slice(1)))}`);
    if (symbol) sheet.append(Object.assign(symbol.cloneNode(true), { id }));
    return id;
  }

  const uses = document.getElementsByTagName("use");
  new MutationObserver(() => {
    for (const use of uses) {
      const link = use.getAttribute("href") ?? use.getAttribute("xlink:href") ?? "#";
      if (link.startsWith("#") || !URL.canParse(link, document.baseURI)) continue;
      const url = new URL(link, document.baseURI);
      if (url.origin !== location.origin || !url.hash) continue;
      const adopted = ids.get(url.href) ?? adopt(url, `relayd-sprite-${ids.size}`);
      ids.set(url.href, adopted);
      use.setAttribute("href", "#");
      adopted.then((id) => use.setAttribute("href", `#${id}`), reportError);
    }
  }).observe(document, { childList: true, subtree: true, attributeFilter: ["href"] });
})();
