//go:build linux

package load_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

// A mailbox is one DID's on a relay, and a correspondent who writes to it.
type mailbox struct {
	url         string
	key, sender did.Key
}

func newMailbox(t *testing.T, r *testkit.Relay) mailbox {
	m := mailbox{r.URL, did.NewKey(), did.NewKey()}
	raw, err := card.Sign(m.key, 1, card.Card{RelayPeer: r.Info(t).PeerID})
	testkit.Must(t, err)
	testkit.Must(t, post(r.URL+"/card", raw))
	return m
}

func encode(t *testing.T, v any) []byte {
	raw, err := json.Marshal(v)
	testkit.Must(t, err)
	return raw
}

func (m mailbox) item(id string, size int) mail.Item {
	return mail.Item{To: m.key.DID(), ID: id, Blob: base64.StdEncoding.EncodeToString(noise(size))}.Signed(m.sender)
}

func (m mailbox) authorization() []string {
	return []string{"Authorization", "Bearer " + mail.Token(m.key, time.Now(), m.url)}
}

// drain takes and acknowledges all that waits, and returns its IDs.
func (m mailbox) drain(t *testing.T) (ids []string) {
	for {
		var waiting api.Mail
		r := testkit.Get(t, fmt.Sprintf("%s/listen?wait=0&did=%s", m.url, m.key.DID()), m.authorization()...).Want(t, http.StatusOK)
		testkit.Must(t, json.Unmarshal([]byte(r.Body), &waiting))
		if len(waiting.Messages) == 0 {
			return ids
		}
		ack := api.Ack{DID: m.key.DID()}
		for _, item := range waiting.Messages {
			ids, ack.Messages = append(ids, item.ID), append(ack.Messages, api.ItemRef{From: item.From, ID: item.ID})
		}
		testkit.Must(t, post(m.url+"/ack", encode(t, ack), m.authorization()...))
	}
}

// waitForMail listens until a message comes, for two minutes at most.
func (m mailbox) waitForMail() error {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		r, err := testkit.TryHTTP(http.MethodGet, fmt.Sprintf("%s/listen?wait=25&did=%s", m.url, m.key.DID()), nil, m.authorization()...)
		if err != nil {
			return err
		}
		var waiting api.Mail
		if err := json.Unmarshal([]byte(r.Body), &waiting); err != nil || r.Status != http.StatusOK {
			return fmt.Errorf("listening: %d %.200s", r.Status, r.Body)
		}
		if len(waiting.Messages) > 0 {
			return nil
		}
	}
	return fmt.Errorf("no mail came for %s", m.key.DID())
}
