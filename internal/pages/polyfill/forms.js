// The policy lets no form be sent. A GET form that asks for a page on this
// gateway, as a documentation theme's search box does, is only a link with a
// query, so this follows it as one.
window.addEventListener("submit", (event) => {
  "use strict";
  const { target: form, submitter } = event;
  if (window.origin !== "null" || event.defaultPrevented || !(form instanceof HTMLFormElement)) return;
  const setting = (/** @type {string} */ name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
  const url = new URL(setting("action") ?? "", document.baseURI);
  // With no action, the form belongs to a script, and must not reload the page.
  if (!setting("action") || (setting("method") ?? "get").toLowerCase() !== "get" || url.origin !== location.origin) return;
  event.preventDefault();
  url.search = String(new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)])));
  location.assign(url);
});
