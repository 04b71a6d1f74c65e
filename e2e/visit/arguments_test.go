package visit_test

import (
	"testing"

	"relayd/internal/testkit"
)

func TestArgumentsAsModelsWriteThem(t *testing.T) {
	t.Parallel()
	relay := testkit.StartRelay(t)
	owner, guest := newUser(t, relay), newUser(t, relay)
	owner.publishTools(t, "")
	s := startMCP(t, guest.CLI)
	for _, c := range []struct {
		tool string
		args arguments
		// refusal is empty for a call that works.
		refusal string
	}{
		{"read_site", arguments{"site": owner.DID, "path": nil, "page": nil}, ""},
		{"read_inbox", arguments{"since": nil, "limit": 5}, ""},
		{"read_inbox", arguments{"since": "0", "limit": ""}, ""},
		{"read_site", arguments{"site": owner.DID, "page": "1"}, ""},
		{"contact_and_dm", arguments{"to": owner.DID, "message": "Café?", "connect": "/card/" + owner.DID}, ""},
		{"contact_and_dm", arguments{"to": owner.DID, "message": "Café?", "connect": nil}, ""},
		{"read_site", arguments{"url": owner.DID}, `no argument "url"; read_site takes {site: string, path?: string, page?: integer}`},
		{"list_site_tools", arguments{"site": nil}, `"site" is missing`},
		{"call_site_tool", arguments{"site": owner.DID, "name": "a", "arguments": "[]"}, `"arguments" has the wrong type`},
		{"contact_and_dm", arguments{"to": owner.DID, "message": "Hi", "connect": 7}, "connect?: string or object"},
	} {
		if a := s.call(t, c.tool, c.args); c.refusal == "" {
			a.into(t, &struct{}{})
		} else {
			a.wantError(t, c.refusal)
		}
	}
}
