package ui

import "net/http"

// NewPageWriter gives a page of another package the relay's layout and policy.
// text is a template that defines "title" and "main".
func NewPageWriter(text string) func(w http.ResponseWriter, status int, data any) {
	return newPage(text).write
}
