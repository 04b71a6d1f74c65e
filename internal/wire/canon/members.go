package canon

import "fmt"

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
