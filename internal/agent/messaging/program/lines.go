package program

import (
	"bytes"
	"io"
)

// maxLine is the most that a [lineWriter] holds back while it waits for a line's end.
const maxLine = 64 << 10

// A lineWriter passes text on in whole lines, so that a line of the agent's log does
// not land inside a line of the program's.
type lineWriter struct {
	to      io.Writer
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	w.pending = append(w.pending, p[:end]...)
	if end > 0 || len(w.pending) > maxLine {
		w.flush()
	}
	w.pending = append(w.pending, p[end:]...)
	return len(p), nil
}

// flush passes on what is held back, and ends its line. Like a log, it ignores a
// failure to write.
func (w *lineWriter) flush() {
	if len(w.pending) == 0 {
		return
	}
	_, _ = w.to.Write(append(bytes.TrimSuffix(w.pending, []byte("\n")), '\n'))
	w.pending = w.pending[:0]
}
