package program

import (
	"slices"
	"strings"
	"testing"
)

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestStandardErrorIsPassedOnInWholeLines(t *testing.T) {
	long := strings.Repeat("x", maxLine+1)
	for name, c := range map[string]struct{ pieces, want []string }{
		"nothing":           {},
		"a line in pieces":  {[]string{"caf\xc3", "\xa9\r", "\nnext", "\n"}, []string{"café\r\n", "next\n"}},
		"no end of line":    {[]string{"one\ntwo"}, []string{"one\n", "two\n"}},
		"a line over limit": {[]string{long, "rest\x00"}, []string{long + "\n", "rest\x00\n"}},
	} {
		var got writes
		w := &lineWriter{to: &got}
		for _, piece := range c.pieces {
			if n, err := w.Write([]byte(piece)); n != len(piece) || err != nil {
				t.Fatalf("%s: wrote %d of %d bytes: %v", name, n, len(piece), err)
			}
		}
		w.flush()
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %.40q, want %.40q", name, got, c.want)
		}
	}
}
