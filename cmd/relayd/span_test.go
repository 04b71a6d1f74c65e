package main

import (
	"testing"
	"time"
)

func FuzzSpan(f *testing.F) {
	const refused = -1
	for typed, want := range map[string]time.Duration{
		"0": 0, "30s": 30 * time.Second, "1h 30m": 90 * time.Minute, " 1.5 D": 36 * time.Hour,
		"30": refused, "-1s": refused, "-1d": refused, "d": refused, "nand": refused, "1e9d": refused, "": refused,
	} {
		got := span(refused)
		if err := got.UnmarshalText([]byte(typed)); time.Duration(got) != want || (err != nil) != (want == refused) {
			f.Errorf("%q: got %v, %v", typed, time.Duration(got), err)
		}
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		var got span
		if got.UnmarshalText([]byte(typed)) == nil && got < 0 {
			t.Fatalf("%q is negative", typed)
		}
	})
}
