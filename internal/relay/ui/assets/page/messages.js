// The list of a visitor's conversations.

import { zKeyOf } from "../client/did.js";
import { Visitor } from "../client/visitor.js";
import { askFirst, conversationRow, keepShowing, openStore, part, showFailure, showRows, showText, startPage } from "./dom.js";

startPage(async () => {
  const visitor = new Visitor({ relay: location.origin, store: await openStore("relayd-visitor") });
  part("delete").onclick = async () => {
    const question = "Delete every conversation and your key from this browser? You will get no more answers. The people you wrote to keep their copies.";
    if (await askFirst(question, "Delete everything")) await visitor.forgetAll().catch(showFailure);
  };
  keepShowing(visitor.mailbox, async () => {
    const conversations = await visitor.conversations();
    const me = await visitor.mailbox.identity();
    showRows(part("list"), conversations, ({ card, last, unread }) =>
      conversationRow(card, last, unread ? `${unread} new` : "", { href: `/a/${zKeyOf(card.did)}` }));
    part("conversations").hidden = conversations.length === 0;
    part("none").hidden = conversations.length > 0;
    part("key").hidden = !me;
    showText(part("did"), me?.did ?? "");
    showText(part("trouble"), me && visitor.mailbox.trouble ? `New answers cannot be fetched just now. ${visitor.mailbox.trouble}` : "");
  });
});
