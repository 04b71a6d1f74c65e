package canon

import (
	"fmt"
	"io"
)

// A Member locates one member of a canonical object by byte offsets.
type Member struct {
	Name string
	// Start is where the quoted name begins. The value is [Value:End].
	Start, Value, End int
}

// Members lists the members of a canonical object without copying any value.
func Members(object []byte) ([]Member, error) {
	dec := newDecoder(object)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, fmt.Errorf("%w: not an object", ErrMalformed)
	}
	var members []Member
	for start := 1; dec.PeekKind() != '}'; {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		end := int(dec.InputOffset())
		members = append(members, Member{Name: name, Start: start, Value: end - len(value), End: end})
		start = end + 1
	}
	return members, nil
}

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
