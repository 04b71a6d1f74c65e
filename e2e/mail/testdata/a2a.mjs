// Sends one message with the official A2A SDK, and prints the reply or the refusal.
//
//   node a2a.mjs 1|0.3 URL TEXT
import { randomUUID } from "node:crypto";
import { Message, SendMessageRequest } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import { ClientFactory as OlderClientFactory } from "a2a-sdk-0.3/client";

const [version, url, text] = process.argv.slice(2);

async function sendCurrent() {
  const client = await new ClientFactory().createFromUrl(url);
  const reply = await client.sendMessage(SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] } }));
  return "parts" in reply ? Message.toJSON(reply) : reply;
}

async function sendOlder() {
  const client = await new OlderClientFactory().createFromUrl(url);
  return client.sendMessage({ message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }] } });
}

try {
  console.log("reply:", JSON.stringify(await (version === "1" ? sendCurrent() : sendOlder())));
} catch (error) {
  console.log("refused:", String(error));
}
