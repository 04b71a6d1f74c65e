package httpd

import (
	"net/http"

	"relayd/internal/wire/api"
)

var errorPage = NewPage(`{{define "title"}}{{.Title}}{{end}}{{define "main"}}<header>
<p class="kicker">Error {{.Status}}</p>
<h1>{{.Title}}</h1>
<p>{{.Message}}</p>
<a class="button" href="/">Go to the front page</a>
</header>{{end}}`)

func writeErrorPage(w http.ResponseWriter, refusal *api.Error) {
	errorPage.Write(w, refusal.Status, struct {
		Status         int
		Title, Message string
	}{refusal.Status, http.StatusText(refusal.Status), refusal.Message})
}
