package visit_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"testing"

	"relayd/internal/testkit"
)

type threadMessage struct {
	From        string `json:"from"`
	Text        string `json:"text"`
	MessageID   string `json:"message_id"`
	ContextID   string `json:"context_id"`
	ReplyTo     string `json:"reply_to"`
	Attachments []struct {
		Name string `json:"name"`
	} `json:"attachments"`
	Data struct {
		Turn int `json:"turn"`
	} `json:"data"`
}

type threadPage struct {
	Messages []threadMessage `json:"messages"`
	Cursor   int             `json:"cursor"`
}

func TestABotHoldsTwoConversationsWithOneStranger(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	shop, customer := newUser(t, relay), newUser(t, relay)
	shop.Run(t, "profile", "set", "--dm-policy", "gate")
	_, bot := startTypeScript(t, shop.CLI)
	_, person := startTypeScript(t, customer.CLI)
	var picture bytes.Buffer
	testkit.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 30))))
	photo := base64.StdEncoding.EncodeToString(picture.Bytes())

	const turns = 20
	threads, lastAnswer := []string{"brakes", "tyres"}, map[string]string{}
	var atShop, atCustomer threadPage
	for turn := range turns {
		for _, thread := range threads {
			args := arguments{"to": shop.DID, "message": fmt.Sprint(thread, turn), "data": arguments{"turn": turn}, "context_id": thread}
			if turn > 0 {
				args["context_id"], args["reply_to"] = "", lastAnswer[thread]
			}
			if thread == "tyres" && turn == 7 {
				args["attachments"] = []arguments{{"name": "tyre.png", "base64": photo}}
			}
			person("contact_and_dm", args).into(t, &sentMail{})
		}
		bot("read_inbox", arguments{"since": atShop.Cursor}).into(t, &atShop)
		for _, m := range slices.Backward(atShop.Messages) {
			reply := fmt.Sprintf("about %s %d", m.ContextID, m.Data.Turn)
			if len(m.Attachments) > 0 {
				got := bot("read_attachment", arguments{"from": m.From, "message_id": m.MessageID})
				if len(got.Content) != 2 || got.Content[1].Data != photo {
					t.Fatalf("the photo is %+v", got)
				}
				reply += " with " + m.Attachments[0].Name
			}
			bot("contact_and_dm", arguments{"to": m.From, "message": reply, "reply_to": m.MessageID}).into(t, &sentMail{})
		}
		person("read_inbox", arguments{"since": atCustomer.Cursor}).into(t, &atCustomer)
		for _, m := range atCustomer.Messages {
			lastAnswer[m.ContextID] = m.MessageID
		}
	}

	for _, thread := range threads {
		var page threadPage
		person("read_conversation", arguments{"with": shop.DID, "context_id": thread}).into(t, &page)
		if len(page.Messages) != 2*turns {
			t.Fatalf("%s has %d messages", thread, len(page.Messages))
		}
		for turn := range turns {
			asked, answered, want := page.Messages[2*turn], page.Messages[2*turn+1], fmt.Sprintf("about %s %d", thread, turn)
			if thread == "tyres" && turn == 7 {
				want += " with tyre.png"
			}
			if asked.Text != fmt.Sprint(thread, turn) || answered.Text != want || answered.ReplyTo != asked.MessageID {
				t.Errorf("turn %d of %s is %+v and %+v", turn, thread, asked, answered)
			}
		}
	}
	wantText(t, shop.Run(t, "contact", "list"), "connected")
	person("contact_and_dm", arguments{"to": shop.DID, "message": "mine", "attachments": []arguments{{"name": "/etc/passwd"}}}).wantError(t, "no tool reads a local file")
}
