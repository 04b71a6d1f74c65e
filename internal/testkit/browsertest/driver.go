//go:build linux

package browsertest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/testkit"
)

// params are a command's arguments, whose shape differs for each command.
type params map[string]any

// A driver carries commands to one browser.
type driver interface {
	call(command, params) (jsontext.Value, error)
	// quit ends the browser as its user would, and waits for the end.
	quit()
}

type driverError struct {
	Code    string `json:"error"`
	Message string `json:"message"`
}

func (e *driverError) Error() string { return e.Code + ": " + e.Message }

// hasMoved reports whether a click failed because the page changed under it.
func hasMoved(err error) bool {
	refusal, ok := errors.AsType[*driverError](err)
	return ok && slices.Contains([]string{"stale element reference", "element click intercepted", "element not interactable"}, refusal.Code)
}

// httpDriver speaks WebDriver to chromedriver or WebKitWebDriver.
type httpDriver struct {
	t    testing.TB
	url  string
	stop func()
}

func newHTTPDriver(t testing.TB, addr string, capabilities params, stop func()) *httpDriver {
	t.Helper()
	d := &httpDriver{t, "http://" + addr, stop}
	testkit.Eventually(t, "the driver listens", func() bool {
		_, err := d.call(command{method: http.MethodGet, path: "/status"}, nil)
		return err == nil
	})
	value, err := d.call(command{method: http.MethodPost, path: "/session"}, params{"capabilities": params{"alwaysMatch": capabilities}})
	testkit.Must(t, err)
	var session struct {
		ID string `json:"sessionId"`
	}
	testkit.Must(t, json.Unmarshal(value, &session))
	d.url += "/session/" + session.ID
	return d
}

func (d *httpDriver) call(c command, p params) (jsontext.Value, error) {
	var body []byte
	if c.method == http.MethodPost {
		body, _ = json.Marshal(p) // It holds only plain values.
	}
	resp, err := testkit.TryHTTP(c.method, d.url+strings.Replace(c.path, "{id}", fmt.Sprint(p["id"]), 1), body)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Value jsontext.Value `json:"value"`
	}
	if err := json.Unmarshal([]byte(resp.Body), &answer); err != nil || resp.Status == http.StatusOK {
		return answer.Value, err
	}
	refusal := &driverError{}
	return nil, errors.Join(refusal, json.Unmarshal(answer.Value, refusal))
}

func (d *httpDriver) quit() {
	_, err := d.call(command{method: http.MethodDelete}, nil)
	testkit.Must(d.t, err)
	d.stop()
}

// marionette speaks Firefox's own form of WebDriver, since Debian has no
// geckodriver. A packet is its length, a colon and JSON.
type marionette struct {
	t       testing.TB
	conn    net.Conn
	reader  *bufio.Reader
	firefox *testkit.Process
}

func newMarionette(t testing.TB, addr string, firefox *testkit.Process) *marionette {
	t.Helper()
	m := &marionette{t: t, firefox: firefox}
	testkit.Eventually(t, "Firefox listens", func() bool {
		m.conn, _ = net.Dial("tcp", addr)
		return m.conn != nil
	})
	t.Cleanup(func() { _ = m.conn.Close() })
	m.reader = bufio.NewReader(m.conn)
	_, err := m.read() // The greeting.
	testkit.Must(t, err)
	_, err = m.call(command{marionette: "NewSession"}, nil)
	testkit.Must(t, err)
	return m
}

func (m *marionette) read() ([]byte, error) {
	_ = m.conn.SetReadDeadline(time.Now().Add(2 * time.Minute)) // A closed connection fails below.
	prefix, err := m.reader.ReadString(':')
	if err != nil {
		return nil, err
	}
	length, err := strconv.Atoi(strings.TrimSuffix(prefix, ":"))
	if err != nil {
		return nil, err
	}
	packet := make([]byte, length)
	_, err = io.ReadFull(m.reader, packet)
	return packet, err
}

func (m *marionette) call(c command, p params) (jsontext.Value, error) {
	return m.send("WebDriver:"+c.marionette, p)
}

func (m *marionette) send(name string, p params) (jsontext.Value, error) {
	packet, _ := json.Marshal([]any{0, 1, name, p}) // It holds only plain values.
	if _, err := fmt.Fprintf(m.conn, "%d:%s", len(packet), packet); err != nil {
		return nil, err
	}
	packet, err := m.read()
	if err != nil {
		return nil, err
	}
	// An answer is its kind, its ID, an error and a result.
	var answer [4]jsontext.Value
	if err := json.Unmarshal(packet, &answer); err != nil {
		return nil, err
	}
	if refusal := (&driverError{}); answer[2].Kind() == '{' {
		return nil, errors.Join(refusal, json.Unmarshal(answer[2], refusal))
	}
	// Most results are wrapped, and a few objects are not.
	var wrapped struct {
		Value jsontext.Value `json:"value"`
	}
	if json.Unmarshal(answer[3], &wrapped) == nil && wrapped.Value != nil {
		return wrapped.Value, nil
	}
	return answer[3], nil
}

func (m *marionette) quit() {
	_, err := m.send("Marionette:Quit", params{"flags": []string{"eForceQuit"}})
	testkit.Must(m.t, err)
	testkit.Eventually(m.t, "Firefox exits", m.firefox.Exited)
}
