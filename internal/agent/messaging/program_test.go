//go:build unix

package messaging

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"relayd/internal/agent/messaging/inbox"
	"relayd/internal/agent/messaging/outbox"
	"relayd/internal/agent/messaging/program"
	"relayd/internal/testkit"
)

func TestShell(t *testing.T) {
	t.Parallel()
	m := program.Input{Received: inbox.Received{Text: "$(echo no) `echo no` \"; echo no"}}
	if got := must(program.Shell("cat", time.Minute, io.Discard)(t.Context(), m))(t).Text; !strings.Contains(got, `"text":"$(echo no) `) || strings.HasSuffix(got, "\n") {
		t.Errorf("got %q", got)
	}
	for _, c := range []struct {
		command, want string
		limit         time.Duration
	}{
		{"echo half; exit 3", "exit status 3", time.Minute},
		{"yes", "printed more than", time.Minute},
		{"sleep 600 | cat", "--exec-timeout", 50 * time.Millisecond},
	} {
		if got, err := program.Shell(c.command, c.limit, io.Discard)(t.Context(), m); got.Text != "" || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.20q, %v", c.command, got.Text, err)
		}
	}
}

func TestAProgramResumesWhereItStopped(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	ana.write(ben, "before any program")
	turns(ben)
	ana.write(ben, "interrupted")
	started := make(chan struct{})
	stop := ben.run(Agent{Program: func(ctx context.Context, _ program.Input) (outbox.Content, error) {
		close(started)
		<-ctx.Done()
		return outbox.Content{}, ctx.Err()
	}})
	<-started
	if err := ben.Run(t.Context(), Agent{Log: discard}); !strings.Contains(fmt.Sprint(err), "already running") {
		t.Errorf("a second agent: %v", err)
	}
	stop()
	last := ana.write(ben, "fetched by hand")
	turns(ben)
	ben.run(Agent{Program: shout})
	testkit.Eventually(t, "both are answered", func() bool { turns(ana); return len(ana.texts()) >= 2 })
	ana.wantInbox("INTERRUPTED", "FETCHED BY HAND")
	if got := must(ana.Await(t.Context(), last, time.Minute))(t); got.Reply != "FETCHED BY HAND" || got.Status != outbox.Delivered {
		t.Errorf("got %+v", got)
	}
}

func TestShellJSON(t *testing.T) {
	t.Parallel()
	quote := filepath.Join(testkit.WriteFiles(t, t.TempDir(), map[string]string{"quote.pdf": "%PDF"}), "quote.pdf")
	run := func(output string) (outbox.Content, error) {
		return program.ShellJSON("echo '"+output+"'", time.Minute, io.Discard)(t.Context(), program.Input{})
	}
	got := must(run(`{"text":"here","context_id":"c","reply_to":"m","data":{"eur":9.50},"attachments":[{"path":"` + quote + `"}]}`))(t)
	wantEqual(t, fmt.Sprintf("%s %s %s %s %s", got.Text, got.ContextID, got.ReplyTo, got.Data, got.Files), `here c m {"eur":9.50} [{quote.pdf application/pdf %PDF}]`)
	for output, want := range map[string]string{"plain words": "one JSON object", `{"txt":"typo"}`: "txt", `{"attachments":[{"path":"/no/such"}]}`: "cannot be read"} {
		_, err := run(output)
		testkit.Refused(t, err, want)
	}
}

func TestAProgramIsToldWhoTakesOnlyText(t *testing.T) {
	w := newTown(t)
	ana, ben := w.friends()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	ben.run(Agent{Door: listener, WalkIns: true, Program: program.Shell(`grep -c '"text_only":true'; true`, time.Minute, io.Discard)})
	const call = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"parts":[{"text":"hello"}]}}}`
	response, err := http.Post("http://"+listener.Addr().String(), "application/json", strings.NewReader(call))
	testkit.Must(t, err)
	defer response.Body.Close()
	if got := string(must(io.ReadAll(response.Body))(t)); !strings.Contains(got, `"text":"1"`) {
		t.Errorf("the walk-in got %s", got)
	}
	wantEqual(t, must(ana.Await(t.Context(), ana.write(ben, "hello"), time.Minute))(t).Reply, "0")
}
