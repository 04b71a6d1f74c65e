package web

import (
	"html/template"
	"net/http"

	"relayd/internal/wire/api"
)

var errorPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{.Status}}</title><h1>{{.Status}}</h1><p>{{.Message}}</p></html>
`))

func writeErrorPage(w http.ResponseWriter, refusal *api.Error) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(refusal.Status)
	_ = errorPage.Execute(w, refusal) // The client has left.
}
