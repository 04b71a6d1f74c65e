package mcpserver

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"relayd/internal/agent/account"
)

func addMailTools(server *mcp.Server, open func() (*account.Account, error)) {
	add(server, mcp.Tool{
		Name: "whoami", Title: "Show my identity",
		Description: "Show the identity that messages are sent as: its DID, its site's address, its relay, its profile and its contact policies.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, func(context.Context, struct{}) (account.Summary, string, error) {
		a, err := open()
		if err != nil {
			return account.Summary{}, "", err
		}
		me, err := a.Whoami()
		text := fmt.Sprintf("You are %s, with the name %q.\nSite: %s\nMail relay: %s\nPolicies: connect %s, dm %s, trust query %s",
			me.DID, me.Profile.DisplayName, me.URL, me.MailRelay, me.Connect, me.DM, me.Trust)
		for _, note := range me.Notes {
			text += "\n" + note
		}
		return me, text, err
	})
}
