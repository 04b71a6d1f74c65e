package main

import (
	"errors"

	"relayd/internal/agent/account"
	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
)

// agentFlags choose the identity that a command acts as.
type agentFlags struct {
	Home         string `key:"home" help:"Folder of your identities and mail." placeholder:"DIR"`
	As           string `key:"as" help:"Which of your identities to use." placeholder:"NAME"`
	AllowPrivate bool   `key:"allow_private" help:"Let URLs from pages, cards and grants reach this machine and its network."`
}

// baseClient is a guarded client that trusts no origin yet.
func (f *agentFlags) baseClient() *client.Client { return client.New(f.AllowPrivate) }

// account opens the chosen identity. With none, the error wraps home.ErrNoIdentity.
func (f *agentFlags) account() (*account.Account, error) {
	h, err := home.At(f.Home)
	if err != nil {
		return nil, err
	}
	return account.Open(h, f.As, f.baseClient())
}

// reader is for commands that work with or without an identity. It returns a
// guarded client that trusts the identity's relays, and the URL of its site's
// relay, which is empty when there is none.
func (f *agentFlags) reader() (c *client.Client, relayURL string, err error) {
	a, err := f.account()
	if errors.Is(err, home.ErrNoIdentity) && f.As == "" {
		return f.baseClient(), "", nil
	}
	if err != nil {
		return nil, "", err
	}
	s, err := a.Settings()
	return a.Client(s), s.Relay.URL, err
}
