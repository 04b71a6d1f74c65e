// The profile page's message box, and the conversation with its subject.

import { Visitor } from "../client/visitor.js";
import { Composer } from "./composer.js";
import { askFirst, keepShowing, openStore, part, showFailure, showText, startPage } from "./dom.js";
import { Thread } from "./thread.js";

/** Reads what a link fills in. The fragment is the better place, since no server sees it. */
function readLink() {
  const query = new URLSearchParams(location.search);
  const fragment = new URLSearchParams(location.hash.slice(1));
  const get = (/** @type {string} */ name) => fragment.get(name) ?? query.get(name) ?? "";
  const hint = get("file") && "A form cannot pass on a file. If yours was a picture, add it here.";
  return { text: get("text"), name: get("name"), grant: get("grant"), hint };
}

startPage(async () => {
  const did = part("write").dataset.did ?? "";
  const visitor = new Visitor({ relay: location.origin, store: await openStore("relayd-visitor") });
  let link = readLink();
  const card = await visitor.lookUp(did);
  const mayWrite = await visitor.mayWrite(card, link.grant).catch(async (error) => {
    // A bad link must not hide a conversation that is already here.
    if (!(await visitor.conversation(did))) throw error;
    link.grant = "";
    return false;
  });

  const thread = new Thread(async (entry, index) => (await visitor.attachments(did, entry))[index]);
  const composer = new Composer({
    store: visitor.store,
    to: did,
    send: (draft) => visitor.send(did, { ...draft, grant: link.grant }),
    // The text is now in the draft. Left in the address, it would come back with a reload.
    onSave: () => history.replaceState(null, "", location.pathname + (link.grant && `#${new URLSearchParams({ grant: link.grant })}`)),
  });
  part("recipient").after(thread.element, composer.element);

  part("delete").onclick = async () => {
    const isLast = (await visitor.conversations()).length === 1;
    const question = `Delete this conversation${isLast ? " and your key" : ""} from this browser? You will get no more answers to it. They keep their copy.`;
    if (await askFirst(question, "Delete")) await visitor.forget(did).catch(showFailure);
  };

  const title = document.title;
  async function render() {
    const conversation = await visitor.conversation(did);
    const isOpen = mayWrite || conversation !== undefined;
    part("box").hidden = !isOpen;
    part("closed").hidden = isOpen;
    part("delete").hidden = !conversation;
    showText(part("trouble"), conversation && visitor.mailbox.trouble ? `New answers cannot be fetched just now. ${visitor.mailbox.trouble}` : "");
    // The name is asked for once, and again if a site's form brings another.
    const newName = link.name && link.name !== conversation?.myName ? link.name : undefined;
    composer.offer({ name: conversation ? newName : await visitor.name(), photos: card.takesAttachments });
    await composer.load();
    thread.show(await visitor.messages(did));
    document.title = document.hidden && conversation?.unread ? `(${conversation.unread}) ${title}` : title;
    if (!document.hidden && conversation?.unread) await visitor.markRead(did);
  }
  // The box appears together with the link's text and the briefly disabled button.
  composer.element.hidden = true;
  await render();
  composer.element.hidden = false;
  composer.suggest(link);
  if (link.text || (await visitor.conversation(did))) composer.element.scrollIntoView({ block: "nearest" });
  const update = keepShowing(visitor.mailbox, render);
  addEventListener("hashchange", () => {
    composer.suggest((link = readLink()));
    update();
  });
});
