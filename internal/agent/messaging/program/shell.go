package program

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/wire/mail"
)

// Shell is the [Func] that runs a command line for at most limit, with the
// message as a line of JSON on its input. Nothing of the message is in the command.
func Shell(command string, limit time.Duration, stderr io.Writer) Func {
	return func(ctx context.Context, m inbox.Received) (string, error) {
		input, err := json.Marshal(m)
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		output := &boundedOutput{stop: cancel}
		cmd := shellCommand(ctx, command)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), output, stderr
		// Something that it left running may hold its output open.
		cmd.WaitDelay = time.Second
		err = cmd.Run()
		switch {
		case output.over:
			return "", fmt.Errorf("the program printed more than the %d bytes that a message holds", mail.MaxTextBytes)
		case ctx.Err() != nil:
			return "", fmt.Errorf("the program was stopped after %s; raise --exec-timeout if it needs longer", limit)
		case err != nil && err != exec.ErrWaitDelay: //nolint:errorlint // Run returns it bare.
			return "", fmt.Errorf("the program failed: %w", err)
		}
		text := strings.TrimRight(strings.TrimPrefix(string(output.text), "\uFEFF"), " \t\r\n")
		return strings.ToValidUTF8(text, "\uFFFD"), nil
	}
}

type boundedOutput struct {
	text []byte
	over bool
	stop func()
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	if o.over = o.over || len(o.text)+len(p) > mail.MaxTextBytes+len("\r\n"); o.over {
		o.stop()
		return 0, io.ErrShortWrite
	}
	o.text = append(o.text, p...)
	return len(p), nil
}
