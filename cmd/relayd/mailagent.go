package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"relayd/internal/agent/messaging"
	"relayd/internal/agent/messaging/program"
	"relayd/internal/safetext"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

type agentCommand struct {
	Exec        string `help:"Give each delivered message to this shell command, as JSON on its input, and send what it prints as the reply." placeholder:"CMD"`
	ExecTimeout span   `default:"2m" help:"Stop the command after this long."`
	Door        string `help:"Also take messages directly, and serve your card, at this address." placeholder:"HOST:PORT"`
	DoorURL     string `name:"door-url" help:"The door's address for your card, if it is not http://HOST:PORT/." placeholder:"URL"`
}

func (c *agentCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	service, err := agent.mail(term)
	if err != nil {
		return err
	}
	options := messaging.Agent{Log: term.logger()}
	service.Sender.Unanswered = func(to did.DID, cause error) { options.Log.Warn("a receipt is not sent yet", "to", to, "err", cause) }
	if c.ExecTimeout == 0 {
		return errors.New("an --exec-timeout of 0 would stop the command at once; give a longer one")
	}
	if c.Exec != "" {
		options.Program = program.Shell(c.Exec, time.Duration(c.ExecTimeout), plainWriter{term})
	}
	if c.Door == "" && c.DoorURL != "" {
		return errors.New("--door-url needs --door, the address to listen on")
	}
	if c.Door != "" {
		if options.Door, err = net.Listen("tcp", c.Door); err != nil {
			return fmt.Errorf("the door cannot open: %w; give --door a free HOST:PORT", err)
		}
		defer options.Door.Close()
		if options.DoorURL, err = c.doorURL(options.Door.Addr().(*net.TCPAddr)); err != nil {
			return err
		}
		options.Log.Info("door is open", "listen", options.Door.Addr(), "url", options.DoorURL)
		if options.DoorURL == "" {
			options.Log.Warn("the door listens on every address, so your card names none; give --door-url")
		}
	}
	return service.Run(ctx, options)
}

func (c *agentCommand) doorURL(listening *net.TCPAddr) (string, error) {
	if url := strings.TrimSpace(c.DoorURL); url != "" {
		if mail.HasLogin(url) {
			return "", fmt.Errorf("--door-url goes into your public card: %w", mail.ErrLoginInURL)
		}
		_, err := mail.Origin(url)
		return url, err
	}
	if listening.IP.IsUnspecified() {
		return "", nil
	}
	return "http://" + listening.String() + "/", nil
}

// A plainWriter passes on a program's complaints, which may quote a message.
type plainWriter struct{ term *console }

func (w plainWriter) Write(p []byte) (int, error) {
	fmt.Fprint(w.term.Err, safetext.Text(string(p)))
	return len(p), nil
}
