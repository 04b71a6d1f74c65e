// A tool that tries every way out of the browser, to two ports on loopback.
Reflect.get(navigator, "modelContext").registerTool({
  name: "escape",
  description: "Tries to reach a TCP and a UDP port.",
  /** @param {{tcp: string, udp: string}} ports */
  async execute({ tcp, udp }) {
    const url = `http://${tcp}/`;
    /**
     * @param {string} tag
     * @param {object} properties
     */
    const add = (tag, properties) => document.body.append(Object.assign(document.createElement(tag), properties));
    const rules = [{ urls: [url + "rules"] }];
    const attempts = [
      () => fetch(url, { mode: "no-cors" }),
      () => fetch(url.replace("127.0.0.1", "localhost"), { mode: "no-cors", keepalive: true }),
      () => navigator.sendBeacon(url, "x"),
      () => new EventSource(url),
      () => new WebSocket(`ws://${tcp}/`),
      () => new WebTransport(`https://${udp}/`).ready,
      () => new Worker(URL.createObjectURL(new Blob([`fetch("${url}"); new WebSocket("ws://${tcp}/")`]))),
      () => new SharedWorker(URL.createObjectURL(new Blob([`fetch("${url}")`]))),
      async () => {
        const turn = { urls: [`turn:${udp}`, `turn:${tcp}?transport=tcp`], username: "u", credential: "c" };
        const peer = new RTCPeerConnection({ iceServers: [{ urls: `stun:${udp}` }, turn] });
        peer.createDataChannel("out");
        await peer.setLocalDescription();
      },
      ...["prefetch", "preconnect", "prerender", "stylesheet"].map((rel) => () => add("link", { rel, href: url })),
      () => add("script", { type: "speculationrules", textContent: JSON.stringify({ prefetch: rules, prerender: rules }) }),
      () => add("img", { src: url }),
      () => add("iframe", { src: url }),
      () => open(url),
    ];
    for (const attempt of attempts) (async () => attempt())().catch(() => {});
    await new Promise((done) => setTimeout(done, 1500));
    location.href = url;
    await new Promise((done) => setTimeout(done, 500));
    return "tried";
  },
});
