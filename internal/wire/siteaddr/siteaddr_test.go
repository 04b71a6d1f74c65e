package siteaddr_test

import (
	"bytes"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
	"relayd/internal/wire/siteaddr"
)

func filled(b byte) did.DID { return did.FromPublicKey([32]byte(bytes.Repeat([]byte{b}, 32))) }

func TestALabelIsTheKeyInBase36(t *testing.T) {
	check := func(t rapid.TB, id did.DID) {
		key := id.PublicKey()
		want := "k" + new(big.Int).SetBytes(append([]byte{0xed, 1}, key[:]...)).Text(36)
		if got := siteaddr.Label(id); got != want || len(got) != siteaddr.LabelLength {
			t.Fatalf("got %s, want %s", got, want)
		}
		host := strings.ToUpper(siteaddr.Host(id, "sites.example")) + "."
		if back, domain, ok := siteaddr.ParseHost(host); !ok || back != id || domain != "sites.example" {
			t.Fatalf("%s gives %s under %q", host, back, domain)
		}
	}
	check(t, filled(0))
	check(t, filled(0xff))
	testkit.Property(t, func(t *rapid.T) {
		check(t, did.FromPublicKey([32]byte(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "key"))))
	})
}

func TestOtherHostsHoldNoDID(t *testing.T) {
	label := siteaddr.Label(filled(7))
	for _, host := range []string{"", label, "www." + label + ".example", label[:53] + ".example", "k" + strings.Repeat("0", 53) + ".example", "j" + label[1:] + ".example"} {
		if id, _, ok := siteaddr.ParseHost(host); ok {
			t.Errorf("%q gives %s", host, id)
		}
	}
}

func TestOrigin(t *testing.T) {
	id := filled(7)
	if got := siteaddr.Origin(id, "http://localhost:8080"); got != "http://"+siteaddr.Label(id)+".localhost:8080" {
		t.Error(got)
	}
	if got := siteaddr.Origin(id, ""); got != "" {
		t.Error(got)
	}
}

func TestNamesAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"@Bakery\r\n": "bakery", "a-1": "a-1", strings.Repeat("a", 32): strings.Repeat("a", 32),
		"a": "", "-ab": "", "ab-": "", "a.b": "", "café": "", strings.Repeat("a", 33): "",
	} {
		if got, err := siteaddr.ParseName(typed); (err == nil) != (want != "") || (err == nil && got != want) {
			t.Errorf("%q: got %q, %v", typed, got, err)
		}
	}
}

func FuzzParseLabel(f *testing.F) {
	f.Add(siteaddr.Label(filled(7)))
	f.Fuzz(func(t *testing.T, label string) {
		if id, ok := siteaddr.ParseLabel(label); ok && siteaddr.Label(id) != strings.ToLower(label) {
			t.Errorf("%q is a second label of %s", label, id)
		}
	})
}
