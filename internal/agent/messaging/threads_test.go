package messaging

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"relayd/internal/agent/home"
	"relayd/internal/agent/messaging/compose"
	"relayd/internal/agent/messaging/conversation"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/testkit"
)

func TestThreadsStayApartAndInOrder(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	brakes := ana.send(ben, compose.Draft{Content: saying("brakes?")})
	ana.send(ben, compose.Draft{Content: outbox.Content{Text: "tyres?", ContextID: "tyres"}})
	turns(ben)
	// Ben's clock is behind, which must not reorder anything.
	ben.Now = func() time.Time { return time.Now().Add(-time.Hour) }
	ben.send(ana, compose.Draft{Content: outbox.Content{Text: "Monday", ContextID: "tyres"}})
	answer := ben.send(ana, compose.Draft{Content: outbox.Content{Text: "Friday", ReplyTo: brakes.MessageID}})
	wantEqual(t, answer.ContextID, brakes.ContextID)
	ana.send(ben, compose.Draft{Content: outbox.Content{Text: "thanks", ReplyTo: answer.MessageID}})
	wantEqual(t, ana.thread(ben, ""), "sent:brakes? sent:tyres? received:Monday received:Friday sent:thanks")
	wantEqual(t, ana.thread(ben, "tyres"), "sent:tyres? received:Monday")
	wantEqual(t, must(ana.sent(brakes.Seq))(t).Reply, "Friday")

	var paged []string
	for q := (conversation.Query{Limit: 2}); ; {
		page := must(ana.Conversations.With(ben.id, q))(t)
		paged = append(paged, page.Messages[0].Text)
		if q.Before = page.Earlier; q.Before == "" {
			break
		}
	}
	wantEqual(t, fmt.Sprint(paged), "[Friday tyres? brakes?]")
	_, err := ana.Send(t.Context(), compose.Draft{To: ben.id, Content: outbox.Content{Text: "what?", ReplyTo: "mistyped"}})
	testkit.Refused(t, err, `has no message "mistyped"`)
}

func TestAMessageInAnotherThreadIsNoReply(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	asked := ana.send(ben, compose.Draft{Content: outbox.Content{Text: "brakes?", ContextID: "brakes"}})
	ben.send(ana, compose.Draft{Content: outbox.Content{Text: "your tyres are ready", ContextID: "tyres"}})
	turns(ana)
	wantEqual(t, must(ana.sent(asked.Seq))(t).Reply, "")
}

func TestAProgramAnswersAPersonsReplyButNotAProgramsReply(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	ana.run(Agent{Program: shout})
	ben.run(Agent{Program: shout})
	first := must(ana.Await(t.Context(), ana.send(ben, compose.Draft{Content: saying("one")}), time.Minute))(t)
	second := must(ana.Await(t.Context(), ana.send(ben, compose.Draft{Content: outbox.Content{Text: "two", ReplyTo: first.ReplyMessage.MessageID}}), time.Minute))(t)
	wantEqual(t, second.Reply, "TWO")
	wantEqual(t, ben.thread(ana, first.ContextID), "received:one sent:ONE received:two sent:TWO")
}

func TestForgettingLeavesNothingOfOneConversation(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	eve := w.person()
	ana.send(ben, compose.Draft{Content: outbox.Content{Text: "my-private-words", Files: photo(10)}})
	items := ben.mailbox()
	ben.send(ana, compose.Draft{Content: outbox.Content{Text: "my-private-answer", Files: photo(10)}})
	ben.write(eve, "other")
	wantEqual(t, must(ben.Decisions.Forget(ana.id))(t).Messages, 2)
	for _, item := range items {
		testkit.Must(t, ana.ownRelay().Send(t.Context(), item))
	}
	turns(ben, ana, ben)
	wantEqual(t, ben.thread(ana, "")+"|"+ben.thread(eve, ""), "|sent:other")
	wantEqual(t, ben.storedFiles(), 0)
	if bytes.Contains(testkit.ReadFile(t, ben.Dir, "agent.db"), []byte("my-private")) {
		t.Error("the text is still in the file")
	}
	ana.write(ben, "again")
	turns(ben)
	ben.wantInbox("again")
}

func TestMailIsKeptForTheSetTime(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	testkit.Must(t, ben.Edit(t.Context(), func(_ *home.Tx, s *home.Settings) error {
		s.KeepMailSeconds = int64(10 * day / time.Second)
		return nil
	}))
	ana.send(ben, compose.Draft{Content: outbox.Content{Text: "old", Files: photo(10)}})
	ben.write(ana, "taken")
	turns(ana)
	ben.write(ana, "still unanswered")
	w.pass(9 * day)
	ana.slip(ben, sendOf(ana.signed(ben, "new, but dated long ago", 20*day)))
	turns(ben)
	wantEqual(t, ben.storedFiles(), 1)
	w.pass(2 * day)
	turns(ben)
	wantEqual(t, ben.thread(ana, ""), "sent:still unanswered received:new, but dated long ago")
	wantEqual(t, ben.storedFiles(), 0)
	wantEqual(t, len(must(ben.Inbox.ReadLatest(5))(t).Messages), 1)
}

func TestTheTimeToKeepHeldMailStartsAtItsApproval(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	testkit.Must(t, ben.Edit(t.Context(), func(_ *home.Tx, s *home.Settings) error {
		s.KeepMailSeconds = int64(7 * day / time.Second)
		return nil
	}))
	ana.write(ben, "held for long")
	turns(ben)
	w.pass(10 * day)
	must(ben.Decisions.Approve(ana.id, ""))(t)
	turns(ben)
	ben.wantInbox("held for long")
	w.pass(8 * day)
	turns(ben)
	ben.wantInbox()
}
