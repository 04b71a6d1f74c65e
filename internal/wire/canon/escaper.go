package canon

import (
	"fmt"
	"io"
)

// escapes holds the canonical escape of each byte that has one.
var escapes = func() (table [256]string) {
	for c := range 0x20 {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table['"'], table['\\'] = `\"`, `\\`
	table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = `\b`, `\f`, `\n`, `\r`, `\t`
	return table
}()

// An Escaper writes the inside of a canonical string to W. Escaping is byte by
// byte, so text may arrive in pieces that split a character.
type Escaper struct {
	W   io.Writer
	buf []byte
}

func (e *Escaper) Write(text []byte) (int, error) {
	e.buf = e.buf[:0]
	plain := 0
	for i, c := range text {
		if escape := escapes[c]; escape != "" {
			e.buf = append(append(e.buf, text[plain:i]...), escape...)
			plain = i + 1
		}
	}
	e.buf = append(e.buf, text[plain:]...)
	if _, err := e.W.Write(e.buf); err != nil {
		return 0, err
	}
	return len(text), nil
}
