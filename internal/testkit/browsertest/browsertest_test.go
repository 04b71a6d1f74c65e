//go:build linux

package browsertest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

func TestABrowserTypesClicksAndKeepsItsProfile(t *testing.T) {
	testkit.NeedLong(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><input><button onclick="document.cookie = 'typed=' + document.querySelector('input').value + '; max-age=99'">Keep</button>`)
	}))
	defer server.Close()
	Each(t, func(t *testing.T, engine Engine) {
		b := Open(t, engine, Options{Dark: true})
		b.Go(strings.Replace(server.URL, "127.0.0.1", "shop.test", 1))
		b.Until(`document.querySelector("input") && !isSecureContext && matchMedia("(prefers-color-scheme: dark)").matches`)
		b.Go(strings.Replace(server.URL, "127.0.0.1", "shop.localhost", 1))
		b.Type("input", "rye")
		b.Click("button", "Keep")
		b.Until(`isSecureContext && document.cookie === "typed=rye"`)
		b.Eval(`new Promise((done) => (indexedDB.open("kept").onsuccess = () => done()))`, nil)
		b.Screenshot("typed")
		first := b.CurrentTab()
		b.NewTab()
		b.CloseTab(first)
		b.Restart()
		b.Go(strings.Replace(server.URL, "127.0.0.1", "shop.localhost", 1))
		b.Until(`(await indexedDB.databases())[0].name === "kept"`)
	})
}
