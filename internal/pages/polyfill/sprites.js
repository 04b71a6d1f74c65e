// A browser lets <use href="icons.svg#name"> load only from the page's own
// origin, and a sandboxed page has none. This copies the file into the page,
// out of sight, and points each <use> at the copy.
(() => {
  "use strict";
  if (window.origin !== "null") return;

  // On every element of a copied file: which file it is from.
  const FILE = "data-relayd-file";
  // On a symbol's copy: the id that it has in its file.
  const NAME = "data-relayd-name";
  // On a <use>: the href that was added to override its xlink:href.
  const ADDED = "data-relayd-href";

  /** @type {Map<string, Promise<Element>>} */
  const sheets = new Map();
  /** @type {Map<string, string>} */
  const ids = new Map();

  /**
   * Narrows a list of selectors to one file, and keeps the weight of each.
   *
   * @param {string} list
   * @param {string} mark
   */
  function narrow(list, mark) {
    const end = `):where([${FILE}="${mark}"])`;
    let depth = 0;
    const parts = list.replace(/\\.|"(?:\\.|[^"\\])*"|#(?:\\[\da-f]+ ?|\\.|[-\w\u0080-\uffff])+|[(),]/g, (token) => {
      depth += Number(token === "(") - Number(token === ")");
      if (token.startsWith("#")) return `:is(${token},[${NAME}="${token.slice(1)}"])`;
      return token === "," && depth === 0 ? `${end},:is(` : token;
    });
    return `:is(${parts}${end}`;
  }

  /**
   * Returns a file's CSS in a form that leaves the page alone.
   *
   * @param {string} css
   * @param {string} mark
   */
  function confine(css, mark) {
    /** @param {CSSRule} rule */
    function visit(rule) {
      if (rule instanceof CSSStyleRule) rule.selectorText = narrow(rule.selectorText, mark);
      if ("cssRules" in rule) [.../** @type {CSSRuleList} */ (rule.cssRules)].forEach(visit);
    }
    // This drops @import, whose rules could not be narrowed.
    const parsed = new CSSStyleSheet();
    parsed.replaceSync(css);
    const rules = [...parsed.cssRules];
    rules.forEach(visit);
    // In a layer, an animation gives way to one of the page's with its name.
    return rules.map((rule) => (rule instanceof CSSKeyframesRule ? `@layer{${rule.cssText}}` : rule.cssText)).join("\n");
  }

  /**
   * @param {string} file
   * @param {string} mark
   */
  async function load(file, mark) {
    const parsed = new DOMParser().parseFromString(await (await fetch(file)).text(), "image/svg+xml");
    for (const element of parsed.querySelectorAll("*")) element.setAttribute(FILE, mark);
    // In the page, a relative address would start from the page's folder.
    for (const { attributes } of parsed.querySelectorAll("image, feImage, use")) {
      for (const link of attributes) {
        if (link.localName === "href" && !link.value.startsWith("#") && URL.canParse(link.value, file)) link.value = new URL(link.value, file).href;
      }
    }
    for (const style of parsed.querySelectorAll("style")) style.textContent = confine(style.textContent ?? "", mark);
    const sheet = parsed.documentElement;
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
    const loading = sheets.get(file) ?? load(file, String(sheets.size));
    sheets.set(file, loading);
    const sheet = await loading;
    const symbol = sheet.querySelector(`#${CSS.escape(decodeURIComponent(url.hash.slice(1)))}`);
    if (!symbol) return;
    const copy = /** @type {Element} */ (symbol.cloneNode(true));
    copy.setAttribute(NAME, symbol.id);
    sheet.append(Object.assign(copy, { id }));
  }

  /**
   * Returns the link to a symbol's copy, which a <use> shows once it arrives,
   * or null for a link that is not to a file on this gateway.
   *
   * @param {string | null} link
   */
  function linkToCopy(link) {
    if (link === null || link.startsWith("#") || !URL.canParse(link, document.baseURI)) return null;
    const url = new URL(link, document.baseURI);
    if (url.origin !== location.origin || !url.hash) return null;
    const id = ids.get(url.href) ?? `relayd-sprite-${ids.size}`;
    if (!ids.has(url.href)) adopt(url, id).catch(reportError);
    ids.set(url.href, id);
    return `#${id}`;
  }

  /** @param {Element} use */
  function point(use) {
    const href = use.getAttribute("href");
    const isOwn = href !== null && href !== use.getAttribute(ADDED);
    const copy = linkToCopy(isOwn ? href : use.getAttribute("xlink:href"));
    if (isOwn) {
      use.removeAttribute(ADDED);
      if (copy) use.setAttribute("href", copy);
    } else if (copy !== href) {
      for (const name of ["href", ADDED]) {
        if (copy) use.setAttribute(name, copy);
        else use.removeAttribute(name);
      }
    }
  }

  /** @param {Element} root */
  function watch(root) {
    for (const use of root.localName === "use" ? [root] : root.querySelectorAll("use")) {
      point(use);
      // An attributeFilter cannot name xlink:href, which has a namespace.
      observer.observe(use, { attributes: true });
    }
  }

  const observer = new MutationObserver((records) => {
    for (const { type, target, addedNodes } of records) {
      if (type === "attributes") point(/** @type {Element} */ (target));
      for (const node of addedNodes) if (node instanceof Element) watch(node);
    }
  });
  observer.observe(document, { childList: true, subtree: true });
  if (document.documentElement) watch(document.documentElement);
})();
