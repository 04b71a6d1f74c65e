// Package site is the signed site envelope. An author calls [Sign] and a reader
// calls [Verify]. A relay stores the files apart and joins them with an [Outline].
//
//	{"v":1, "typ":"agentsite", "did", "ts", "html":TEXT, "sig"}
//	{"v":2, "typ":"agentsite", "did", "ts", "files":{PATH:TEXT}, "assets":{PATH:BASE64}?, "sig"}
//
// A version 2 envelope with no file withdraws the site.
package site

import (
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/wire/did"
	"relayd/internal/wire/signed"
)

const typ = "agentsite"

// Content is what an author signs. The zero value is a withdrawal.
type Content struct {
	// Single makes a version 1 envelope, whose one file is [Index].
	Single bool
	// Files maps paths to bytes. Those that are not UTF-8 travel as assets.
	Files map[string][]byte
}

type body struct {
	signed.Header
	DID    did.DID           `json:"did"`
	TS     int64             `json:"ts"`
	HTML   *string           `json:"html,omitzero"`
	Files  map[string]string `json:"files,omitzero"`
	Assets map[string][]byte `json:"assets,omitempty"`
}

// Sign returns the canonical envelope of content.
func Sign(key did.Key, ts int64, content Content) ([]byte, error) {
	b := body{Header: signed.Header{V: 2, Typ: typ}, DID: key.DID(), TS: ts}
	if content.Single {
		page, ok := content.Files[Index]
		if !ok || len(content.Files) != 1 || !utf8.Valid(page) {
			return nil, fmt.Errorf("a one-page site is exactly one UTF-8 file, %s", Index)
		}
		b.V, b.HTML = 1, new(string(page))
		return signed.Sign(key, b)
	}
	b.Files, b.Assets = map[string]string{}, map[string][]byte{}
	for path, data := range content.Files {
		if err := CheckPath(path); err != nil {
			return nil, err
		}
		if utf8.Valid(data) {
			b.Files[path] = string(data)
		} else {
			b.Assets[path] = data
		}
	}
	return signed.Sign(key, b)
}

// A File is one file of a site.
type File struct {
	Body []byte
	// Text is true for a member of "files" and false for one of "assets".
	Text bool
}

// Verified is a site whose signature has been checked. Only [Verify] makes one.
// The slices that it returns must not be changed.
type Verified struct {
	outline   *Outline
	canonical []byte
	files     map[string]File
}

// Verify parses an envelope, holds it to limits and checks its signature. A
// caller that asked for a certain DID must also compare [Verified.DID].
func Verify(raw []byte, limits Limits) (*Verified, error) {
	if int64(len(raw)) > limits.Bytes {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(raw), limits.Bytes)
	}
	doc, outline, err := parse(raw, limits)
	if err != nil {
		return nil, err
	}
	if err := doc.Verify(outline.DID); err != nil {
		return nil, err
	}
	files := make(map[string]File, len(outline.Entries))
	for _, e := range outline.Entries {
		var data []byte
		if e.Text {
			data, err = jsontext.AppendUnquote(make([]byte, 0, e.end-e.start), doc.Canonical[e.start-1:e.end+1])
		} else {
			data, err = did.DecodeBase64(doc.Canonical[e.start:e.end])
		}
		if err != nil {
			return nil, fmt.Errorf("%w: file %.200q: %w", signed.ErrInvalid, e.Path, err)
		}
		files[e.Path] = File{Body: data, Text: e.Text}
	}
	return &Verified{outline: outline, canonical: doc.Canonical, files: files}, nil
}

// DID is the site's author.
func (v *Verified) DID() did.DID { return v.outline.DID }

// Version orders this envelope among its author's.
func (v *Verified) Version() signed.Version { return v.outline.Version }

// Single reports whether this is a one-page (version 1) site.
func (v *Verified) Single() bool { return v.outline.Single }

// Withdrawn reports whether the author has taken the site down.
func (v *Verified) Withdrawn() bool { return len(v.files) == 0 }

// Bytes is the canonical envelope.
func (v *Verified) Bytes() []byte { return v.canonical }

// Files maps each path to its file.
func (v *Verified) Files() map[string]File { return v.files }

// Skeleton is the canonical envelope with every file's content left out, for
// [ParseSkeleton].
func (v *Verified) Skeleton() []byte {
	var skeleton []byte
	from := 0
	for _, e := range v.outline.Entries {
		skeleton = append(skeleton, v.canonical[from:e.start]...)
		from = e.end
	}
	return append(skeleton, v.canonical[from:]...)
}
