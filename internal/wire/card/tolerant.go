package card

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Other people's cards may use our optional members' names for other things.
// Such a card must stay readable, so these types read a value of the wrong
// shape as if it were absent.

// A Flag is set only by the JSON value true.
type Flag bool

// UnmarshalJSON never fails.
func (f *Flag) UnmarshalJSON(raw []byte) error {
	*f = jsontext.Value(raw).Kind() == 't'
	return nil
}

// A List holds those elements of a JSON array that can be read as a T.
type List[T any] []T

// UnmarshalJSON never fails.
func (l *List[T]) UnmarshalJSON(raw []byte) error {
	var elements []jsontext.Value
	if *l = nil; json.Unmarshal(raw, &elements) != nil || elements == nil {
		return nil //nolint:nilerr // What is not an array counts as absent.
	}
	*l = List[T]{}
	for _, element := range elements {
		var v T
		if element.Kind() != 'n' && json.Unmarshal(element, &v) == nil {
			*l = append(*l, v)
		}
	}
	return nil
}

// UnmarshalJSON never fails.
func (e *AgentEntry) UnmarshalJSON(raw []byte) error {
	type members AgentEntry                // The same members, without this method.
	_ = json.Unmarshal(raw, (*members)(e)) // What is not an object counts as absent.
	return nil
}
