// Writes to one shop without a name and to another with one. The arguments are
// the path of client.js, a relay and the two shops' DIDs.

const [path, relay, first, second] = process.argv.slice(2);
/** @type {typeof import("../../../internal/relay/ui/assets/client.js")} */
const { Visitor } = await import(path);
const visitor = new Visitor({ relay });

await visitor.send(first, { text: "One", name: "" });
await visitor.send(second, { text: "One", name: "Ana Núñez" });
for (const shop of [first, second]) await visitor.send(shop, { text: "Two" });
await visitor.mailbox.sync();
