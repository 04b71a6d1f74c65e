// The WebMCP tools that a visiting agent can call. `relayd publish` adds the
// scripts that make document.modelContext work in every browser.

const me = "did:key:YOUR_KEY";

/** @type {{registerTool(tool: object): unknown}} */
const modelContext = Reflect.get(document, "modelContext");

/** @param {string} id */
const textOf = (id) => document.getElementById(id)?.textContent?.trim() ?? "";

// A tool that reads. Add your own: opening hours, a catalogue, a search.
modelContext.registerTool({
  name: "about",
  description: "Says whose site this is and what it is about.",
  inputSchema: { type: "object", properties: {} },
  annotations: { readOnlyHint: true },
  execute: async () => ({ name: textOf("name"), about: textOf("about"), did: me }),
});

// This sends nothing. It tells the visitor whom to write to on the signed
// channel, and where my card is. The card carries the current contact grant,
// so a new grant needs no new page.
modelContext.registerTool({
  name: "contact_on_muretai",
  description: "Returns a handoff for writing to this site's owner on the signed channel. It sends nothing itself.",
  inputSchema: {
    type: "object",
    properties: { message: { type: "string", description: "What you would like to say." } },
  },
  execute: async (/** @type {{message?: string}} */ { message } = {}) => ({
    text: `To reach ${textOf("name")}, send a direct message with this handoff.`,
    muretai: {
      v: 1,
      action: "dm",
      to: me,
      connect: `/card/${me}`,
      suggested_message: message || "Hello! I found your site and would like to talk.",
    },
  }),
});
