package siteaddr_test

import (
	"strings"
	"testing"

	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/siteaddr"
)

var (
	pastedDID = wiretest.Key("pasted").DID()
	spellOut  = strings.NewReplacer("KEY", pastedDID.ZKey(), "LABEL", siteaddr.Label(pastedDID)).Replace
)

func TestAddressesAsPeoplePasteThem(t *testing.T) {
	for text, page := range map[string]string{
		"KEY": "", "\tDid:Key:KEY.\r\n": "", "\ufeff“did:key:KEY”": "", "did%3Akey%3AKEY": "", "/a/KEY": "", "a/KEY": "",
		"https://r.example/a/KEY?text=hi": "", "https://r.example/card/did:key:KEY": "", "r.example/site/did:key:KEY": "",
		"/KEY": "/", "KEY/": "/", "(https://r.example:8443/KEY).": "/", "HTTPS://LABEL.sites.example": "/",
		"did:key:KEY/a%20b.html#top": "/a b.html", "<r.example/KEY/docs/>": "/docs/", "http://LABEL.localhost:80/x": "/x",
	} {
		if got, ok := siteaddr.ParsePasted(spellOut(text)); !ok || got != (siteaddr.Pasted{DID: pastedDID, Page: page}) {
			t.Errorf("%q gave %+v, want the page %q", text, got, page)
		}
	}
	for _, text := range []string{"", "bread", "#tag", "KEYx", "https://r.example/", "https://r.example/other/KEY"} {
		if got, ok := siteaddr.ParsePasted(spellOut(text)); ok {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestMistypedPathsAreCorrected(t *testing.T) {
	for path, want := range map[string]string{
		"/did:key:KEY": "/KEY/", "/did:key:KEY/a/b": "/KEY/a/b", "/KEY.": "/KEY/", "/KEY),": "/KEY/", "/did:key:KEY。": "/KEY/",
		"/a/KEY!": "/a/KEY", "/a/did:key:KEY/write": "/a/KEY/write",
		"/": "", "/KEY": "", "/KEY/x.": "", "/a/KEY": "", "/KEYx": "", "/card/did:key:KEY": "",
	} {
		if got, corrected := siteaddr.CorrectPath(spellOut(path)); got != spellOut(want) || corrected != (want != "") {
			t.Errorf("%s gave %q, want %q", path, got, want)
		}
	}
}

func FuzzPasted(f *testing.F) {
	f.Add(spellOut("/did:key:KEY./x"))
	f.Add(spellOut("<https://LABEL.example/%2f>"))
	f.Fuzz(func(t *testing.T, text string) {
		if p, ok := siteaddr.ParsePasted(text); ok == p.DID.IsZero() || (p.Page != "" && p.Page[0] != '/') {
			t.Fatalf("got %+v, %t", p, ok)
		}
		if path, corrected := siteaddr.CorrectPath(text); corrected {
			if _, again := siteaddr.CorrectPath(path); again {
				t.Fatalf("%q would be redirected again", path)
			}
		}
	})
}
