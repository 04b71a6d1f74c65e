package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"relayd/internal/agent/client"
	"relayd/internal/agent/home"
	"relayd/internal/wire/did"
)

// A span is a length of time as people type it: 30s, 12h, 90d.
type span time.Duration

// maxSpanDays keeps a span well inside a time.Duration.
const maxSpanDays = 36_500

func (s *span) UnmarshalText(typed []byte) error {
	text := strings.ToLower(strings.Join(strings.Fields(string(typed)), ""))
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days float64
		if days, err = strconv.ParseFloat(number, 64); days >= 0 && days <= maxSpanDays {
			d = time.Duration(days * float64(24*time.Hour))
		} else {
			d = -1
		}
	}
	if err != nil || d < 0 {
		return fmt.Errorf("%.40q is not a length of time; give it a unit, as in 30s, 15m, 12h or 90d", typed)
	}
	*s = span(d)
	return nil
}

// readText reads a file, or standard input for "-", in UTF-8 or UTF-16 and with or without a byte order mark.
func readText(term *console, path string, limit int64) (string, error) {
	in, name := term.In, "the input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		in, name = file, path
	}
	raw, err := io.ReadAll(io.LimitReader(in, limit+1))
	if err == nil && int64(len(raw)) > limit {
		err = fmt.Errorf("%s is too long, at over %d bytes; check that it is the right one", name, limit)
	}
	return string(home.DecodeText(raw)), err
}

// readDocument takes an argument that is JSON itself, or names where to read it.
func readDocument(term *console, arg string, limit int64) (string, error) {
	if text := strings.TrimSpace(arg); strings.HasPrefix(text, "{") {
		return text, nil
	}
	path, err := expandPath(arg)
	if err != nil {
		return "", err
	}
	text, err := readText(term, path, 2*limit)
	return strings.TrimSpace(text), err
}

// lifetime reads a --ttl. It returns zero for an absent one, and refuses a given zero.
func lifetime(ttl *span) (time.Duration, error) {
	if ttl == nil {
		return 0, nil
	}
	if *ttl == 0 {
		return 0, errors.New("a --ttl of 0 would be over at once; give a longer one, or none")
	}
	return time.Duration(*ttl), nil
}

// typedDID is an argument that names a DID, by itself or by its site's address.
type typedDID struct{ did.DID }

func (d *typedDID) UnmarshalText(text []byte) error {
	address, err := client.ParseAddress(string(text))
	if d.DID = address.DID; err == nil && d.IsZero() {
		return fmt.Errorf("%.200q names no DID; give a DID, or an address that has /z6Mk… after the host", text)
	}
	return err
}
