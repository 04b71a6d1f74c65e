package card_test

import (
	"fmt"
	"reflect"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/card"
)

func TestOptionalMembersOfAnotherShapeCountAsAbsent(t *testing.T) {
	id := wiretest.Key("other").DID()
	for _, member := range []string{"boxes", "guest", "listed", "agentEntry", "supportedInterfaces", "skills"} {
		for _, value := range []string{`null`, `"true"`, `1`, `{"open_door":"yes"}`, `[1,null,[]]`} {
			c, err := card.ParseBare(fmt.Appendf(nil, `{"did":%q,%q:%s}`, id, member, value))
			if err != nil || bool(c.Guest || c.Listed || c.AgentEntry.OpenDoor) || len(c.Boxes)+len(c.Skills)+len(c.SupportedInterfaces) > 0 {
				t.Errorf("%s: %s gave %+v, %v", member, value, c, err)
			}
		}
	}
}

func TestOptionalMembersSurviveSigning(t *testing.T) {
	key := wiretest.Key("owner")
	want := card.Card{
		DID: key.DID(), Guest: true, Listed: true, Boxes: []string{card.BoxAES}, AgentEntry: card.AgentEntry{OpenDoor: true},
		DefaultInputModes:   []string{card.AnyMediaType},
		Skills:              []card.Skill{{ID: "repair", Name: "Repair", Tags: []string{"bikes"}}},
		SupportedInterfaces: []card.Interface{{URL: "https://door.example", ProtocolBinding: "JSONRPC", ProtocolVersion: "1.0"}},
	}
	raw, err := card.Sign(key, 1, want)
	testkit.Must(t, err)
	verified, err := card.Verify(raw)
	testkit.Must(t, err)
	got := verified.Card()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !got.OpensBox(card.BoxAES) || got.OpensBox(card.BoxChaCha) || !got.TakesAttachments() {
		t.Error("the card's boxes or input modes are misread")
	}
	if old := (card.Card{}); !old.OpensBox(card.BoxChaCha) || old.OpensBox(card.BoxAES) || old.TakesAttachments() {
		t.Error("a card without these members is misread")
	}
}
