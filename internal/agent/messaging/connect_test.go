package messaging

import (
	"fmt"
	"strings"
	"testing"

	"relayd/internal/agent/messaging/compose"
)

func TestConnectSaysWhatItWasGiven(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	const neither = "neither a grant nor a card; give"
	for connect, want := range map[string]string{
		`{"a":1}`:                            neither,
		`{"typ":"org-membership"}`:           neither,
		w.relay.URL + "/":                    neither,
		w.relay.URL + "/health":              neither,
		`{"typ":"contact-gr`:                 "copy it again, whole",
		w.relay.URL + "/" + ana.DID().ZKey(): "not for " + ben.id,
	} {
		if _, err := ana.SyncAndSend(t.Context(), compose.Draft{To: ben.id, Content: saying("hello"), Connect: connect}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", connect, err, want)
		}
	}
}

func TestConnectTakesASitesAddressOrACardWithNoGrant(t *testing.T) {
	w := newTown(t)
	ana, ben := w.person(), w.person()
	for _, connect := range []string{w.relay.URL + "/" + ben.DID().ZKey() + "/", fmt.Sprintf(`{"did":%q,"contact":null}`, ben.id)} {
		sent := must(ana.SyncAndSend(t.Context(), compose.Draft{To: ben.id, Content: saying("hello"), Connect: connect}))(t)
		turns(ben, ana)
		ana.wantStatus(sent, "held")
	}
}
