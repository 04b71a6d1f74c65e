package setup

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

func TestApplyKeepsTheRestOfAnyFile(t *testing.T) {
	owner, friend := did.NewKey().DID(), did.NewKey().DID().String()
	answers := Answers{Domain: "pi.example", Name: "Zoë's \"shed\"\n\\ \x1b", Invite: "line", Owner: owner, OwnSite: true}
	for name, text := range map[string]string{
		"the template":     string(Template),
		"empty":            "",
		"no last newline":  `listen = ":80" # mine`,
		"BOM and CRLF":     "\uFEFF" + strings.ReplaceAll(string(Template), "\n", "\r\n"),
		"tables":           "Domain = 'old.example' # mine\n[mesh] # mine\nupnp = false\n[limits]\n#name = 1\n[own_domains]",
		"values in tables": "[mesh]\ninvite = 'old'\n[own_domains]\n'pi.example' = 'old'\n",
		"a long list":      "allow = [\n  '" + friend + "',\n]\nmesh.invite = 'old' # mine\n",
		"a list of one":    "allow = '" + friend + "'\n",
		"a list as text":   "allow = '" + friend + ", " + did.NewKey().DID().String() + "'\n",
	} {
		t.Run(name, func(t *testing.T) {
			once, err := Apply([]byte(text), answers)
			testkit.Must(t, err)
			var got struct {
				Domain, Name string
				Allow        []string
				Mesh         struct{ Invite string }
				Own          map[string]string `toml:"own_domains"`
			}
			testkit.Must(t, toml.Unmarshal(once, &got))
			if got.Domain != "pi.example" || got.Name != answers.Name || got.Mesh.Invite != "line" || got.Own["pi.example"] != owner.String() ||
				!slices.Contains(got.Allow, owner.String()) || slices.Contains(got.Allow, friend) != strings.Contains(text, friend) {
				t.Errorf("%+v from\n%s", got, once)
			}
			if bytes.Count(once, []byte("# ")) != strings.Count(text, "# ") {
				t.Errorf("a comment was lost:\n%s", once)
			}
			if twice, err := Apply(once, answers); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("the same answers again gave %v:\n%s", err, twice)
			}
		})
	}
}

func TestADomainInCapitalsKeepsOneOwner(t *testing.T) {
	owner := did.NewKey().DID()
	for _, line := range []string{"own_domains.'Pi.Example' = 'old'", "[own_domains]\n'pi.example' = 'old'"} {
		text, err := Apply([]byte("domain = 'Pi.Example'\n"+line), Answers{Owner: owner, OwnSite: true})
		if got, _ := Read(text); err != nil || len(got.OwnDomains) != 1 || got.OwnDomains["Pi.Example"] != owner.String() {
			t.Errorf("%q gave %v:\n%s", line, err, text)
		}
	}
}

func TestApplyRefusesWhatItCannotExtend(t *testing.T) {
	if _, err := Apply([]byte("mesh = {upnp = false}"), Answers{Invite: "line"}); err == nil || !strings.Contains(err.Error(), "by hand") {
		t.Errorf("got %v", err)
	}
}

func FuzzApply(f *testing.F) {
	f.Add(Template)
	f.Add([]byte("[mesh]\r\ninvite = '''\n'''\n[[a]]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if out, err := Apply(text, Answers{Domain: "pi.example", Invite: "line"}); err == nil {
			if got, _ := Read(out); got.Domain != "pi.example" || got.Mesh.Invite != "line" {
				t.Errorf("%q gave %q", text, out)
			}
		}
	})
}
