// An MCP client made of the TypeScript SDK, for a test to steer. It starts the
// server named by its arguments and prints the server's tools. Then each line on
// stdin is a call, {name, arguments}, and each line on stdout is its result. The
// SDK checks every result against the tool's output schema.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const env = /** @type {Record<string, string>} */ (process.env);
const client = new Client({ name: "relayd-test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env }));
console.log(JSON.stringify(await client.listTools()));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line), undefined, { timeout: 90_000 })));
}
await client.close();
