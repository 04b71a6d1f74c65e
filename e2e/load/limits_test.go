//go:build linux

package load_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
	"relayd/internal/wire/site"
)

// signText signs a document given as canonical text with %s where "sig" goes,
// which lets it break rules that our signer keeps.
func signText(key did.Key, document string) []byte {
	before, after, _ := strings.Cut(document, "%s")
	return []byte(before + `"sig":"` + key.Sign([]byte(before+after)) + `",` + after)
}

// siteWith is a new site of seven members in all, and extra as one more.
func siteWith(extra string) []byte {
	key := did.NewKey()
	return signText(key, `{"did":"`+key.DID().String()+`","files":{"a":""},%s"ts":1,"typ":"agentsite","v":2,"x":`+extra+`}`)
}

func members(n int) string {
	var object strings.Builder
	for i := range n {
		fmt.Fprintf(&object, `,"%06d":0`, i)
	}
	return "{" + object.String()[1:] + "}"
}

// padded is what build gives with the padding that makes it size bytes long.
func padded(size int, build func(padding string) []byte) []byte {
	return build(strings.Repeat("a", size-len(build(""))))
}

// Each limit is tried at its value, where the body is taken, and one past it.
func TestDrillLimits(t *testing.T) {
	d := newDrill(t)
	owner := newMailbox(t, d.Relay)
	item := func(id string) []byte { return encode(t, owner.item(id, kib)) }
	limits := []struct {
		name, path string
		limit      int
		refusal    int
		body       func(n int) []byte
	}{
		{"site bytes", "/site", 8 * mib, 413, func(n int) []byte {
			return padded(n, func(text string) []byte { return envelope(t, did.NewKey(), 1, files{"a": []byte(text)}) })
		}},
		{"files", "/site", 5000, 413, func(n int) []byte {
			content := files{}
			for i := range n {
				content[fmt.Sprintf("%01024d", i)] = prose(i, 600)
			}
			return envelope(t, did.NewKey(), 1, content)
		}},
		{"path bytes", "/site", 1024, 413, func(n int) []byte { return envelope(t, did.NewKey(), 1, files{strings.Repeat("a", n): nil}) }},
		{"nesting", "/site", canon.MaxDepth, 400, func(n int) []byte { return siteWith(strings.Repeat("[", n-1) + strings.Repeat("]", n-1)) }},
		{"members", "/site", canon.MaxMembers, 400, func(n int) []byte { return siteWith(members(n - 8)) }},
		{"array of tiny elements", "/site", 8 * mib, 413, func(n int) []byte {
			return padded(n, func(text string) []byte { return siteWith(`[` + strings.Repeat("0,", 4*mib-kib) + `"` + text + `"]`) })
		}},
		{"card bytes", "/card", card.MaxBytes, 413, func(n int) []byte {
			key := did.NewKey()
			return padded(n, func(text string) []byte {
				return signText(key, `{"card":{"did":"`+key.DID().String()+`","name":"`+text+`"},%s"ts":1,"typ":"agentcard","v":1}`)
			})
		}},
		{"send bytes", "/send", mail.MaxItemBytes, 413, func(n int) []byte {
			raw := encode(t, owner.item("large", 700*kib))
			return append(raw, strings.Repeat(" ", n-len(raw))...)
		}},
		{"id bytes", "/send", mail.MaxIDBytes, 400, func(n int) []byte { return item(strings.Repeat("a", n)) }},
		{"acks", "/ack", api.MaxAckItems, 413, func(n int) []byte {
			return encode(t, api.Ack{DID: owner.key.DID(), Messages: slices.Repeat([]api.ItemRef{{From: owner.key.DID(), ID: "none"}}, n)})
		}},
	}
	// send posts one body from several clients at once.
	send := func(name, path string, body []byte, want int) {
		clients := scale(2, 8)
		inParallel(t, clients, clients, func(int) error {
			r, err := testkit.TryHTTP(http.MethodPost, d.URL+path, body, append(owner.authorization(), "Expect", "100-continue")...)
			if r.Status != want {
				return fmt.Errorf("%s, %d bytes: want %d, got %d %.200s (%w)", name, len(body), want, r.Status, r.Body, err)
			}
			return nil
		})
	}
	d.during(t, func() {
		for _, l := range limits {
			send(l.name, l.path, l.body(l.limit), http.StatusOK)
			send(l.name+" + 1", l.path, l.body(l.limit+1), l.refusal)
		}
		for path, size := range map[string]int{"/site": int(site.DefaultLimits.Bytes), "/card": card.MaxBytes, "/send": mail.MaxItemBytes} {
			began := time.Now()
			send("nothing but tiny members", path, []byte(members(size/11-1)), http.StatusBadRequest)
			send("nothing but brackets", path, []byte(strings.Repeat("[", size)), http.StatusBadRequest)
			t.Logf("%s refused them in %s", path, time.Since(began).Round(time.Millisecond))
		}
		testkit.Get(t, d.URL+d.path, "Cookie", strings.Repeat("a", 15*kib)).Want(t, http.StatusOK)
		testkit.Get(t, d.URL+d.path, "Cookie", strings.Repeat("a", 24*kib)).Want(t, http.StatusRequestHeaderFieldsTooLarge)
	})
}
