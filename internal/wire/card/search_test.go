package card_test

import (
	"testing"

	"relayd/internal/wire/card"
)

func TestASearchIgnoresHowItWasTyped(t *testing.T) {
	keywords := card.Card{
		Description: "Bread on Hauptstraße. パン屋",
		Profile:     card.Profile{DisplayName: "Café Zoë\u200f", Tags: []string{"Baked Goods", "#rye", "C++"}},
		Skills:      []card.Skill{{Name: "Catering", Description: "Weddings", Tags: []string{"events"}}},
	}.Keywords("corner")
	for _, c := range []struct {
		text string
		tags []string
		want bool
	}{
		{"", nil, true},
		{"\ufeff  CAFE\u0301 zoe\r\n", nil, true},
		{"“bread”, HAUPTSTRASSE", nil, true},
		{"ﾊﾟﾝ", nil, true},
		{"wedding cater @corner", nil, true},
		{"bread #RYE, #events", []string{" baked  goods ", "c++", ""}, true},
		{"bread butter", nil, false},
		{"#bread", nil, false},
		{"", []string{"baked"}, false},
		{"", []string{"rye", "wheat"}, false},
	} {
		if got := card.ParseQuery(c.text, c.tags).Matches(keywords); got != c.want {
			t.Errorf("%q with the tags %q: %t", c.text, c.tags, got)
		}
	}
}
