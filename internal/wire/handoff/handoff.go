// Package handoff is a page tool's suggestion to go on by signed mail. Start at
// [Find]. Nothing here is trusted: the visitor checks what it finds.
//
// A handoff is a member at the top of a tool's result, or of the result's
// "structuredContent". It is never read out of text.
//
//	"muretai": {"v":1, "action":"dm", "to", "connect"?, "suggested_message"?}
//	"handoff": {"v":1, "next":[{"kind":"dm", "to", "connect"?, "message"?}]}
//
// The second form may also be inside "_meta".
package handoff

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
)

// A Handoff suggests a direct message.
type Handoff struct {
	To did.DID
	// At most one of Grant and CardURL is set. The URL may be relative.
	Grant   jsontext.Value
	CardURL string
	Message string
}

// places are where a handoff can be, in order of precedence.
var places = [][]string{
	{"muretai"}, {"structuredContent", "muretai"},
	{"_meta", "handoff"}, {"handoff"},
	{"structuredContent", "_meta", "handoff"}, {"structuredContent", "handoff"},
}

// Find reads the handoff of a result in canonical JSON. It returns nil and no
// error when there is none, and an error when there is one that is invalid.
func Find(result []byte) (*Handoff, error) {
	for _, path := range places {
		value, ok := at(result, path)
		switch {
		case !ok:
		case path[len(path)-1] == "muretai":
			return parseAction(value)
		default:
			if h, err := parseNext(value); h != nil || err != nil {
				return h, err
			}
		}
	}
	return nil, nil
}

// Remove returns a canonical result without any of its handoffs.
func Remove(result []byte) []byte {
	for _, path := range places {
		if _, ok := at(result, path); ok {
			result = without(result, path)
		}
	}
	return result
}

// at returns the handoff at path. "handoff" is an everyday word, so there only
// an object with "next" counts.
func at(value []byte, path []string) ([]byte, bool) {
	for _, name := range path {
		m, ok := member(value, name)
		if !ok {
			return nil, false
		}
		value = value[m.Value:m.End]
	}
	if path[len(path)-1] == "handoff" {
		_, ok := member(value, "next")
		return value, ok
	}
	return value, string(value) != "null"
}

func member(object []byte, name string) (canon.Member, bool) {
	members, _ := canon.Members(object) // What is not an object has none.
	i := slices.IndexFunc(members, func(m canon.Member) bool { return m.Name == name })
	if i < 0 {
		return canon.Member{}, false
	}
	return members[i], true
}

// without cuts out the member at path, which must exist, and one comma.
func without(object []byte, path []string) []byte {
	m, _ := member(object, path[0])
	switch {
	case len(path) > 1:
		return slices.Concat(object[:m.Value], without(object[m.Value:m.End], path[1:]), object[m.End:])
	case object[m.End] == ',':
		m.End++
	case object[m.Start-1] == ',':
		m.Start--
	}
	return slices.Concat(object[:m.Start], object[m.End:])
}

func parseAction(value []byte) (*Handoff, error) {
	var h struct {
		Action  string         `json:"action"`
		To      string         `json:"to"`
		Connect jsontext.Value `json:"connect"`
		Message string         `json:"suggested_message"`
	}
	if err := decode(value, &h); err != nil {
		return nil, err
	}
	if h.Action != "dm" {
		return nil, fmt.Errorf(`its "action" is %.40q, and only "dm" is known`, h.Action)
	}
	return assemble(h.To, h.Connect, h.Message)
}

// parseNext takes the first step that is a direct message. A list without one
// is meant for other kinds of client.
func parseNext(value []byte) (*Handoff, error) {
	var h struct {
		Next []jsontext.Value `json:"next"`
	}
	if err := decode(value, &h); err != nil {
		return nil, err
	}
	for _, raw := range h.Next {
		if kind, ok := member(raw, "kind"); !ok || string(raw[kind.Value:kind.End]) != `"dm"` {
			continue
		}
		var step struct {
			To      string         `json:"to"`
			Connect jsontext.Value `json:"connect"`
			Message string         `json:"message"`
		}
		if err := canon.Decode(raw, &step); err != nil {
			return nil, err
		}
		return assemble(step.To, step.Connect, step.Message)
	}
	return nil, nil
}

// decode checks the version first, since another may have other members.
func decode(value []byte, into any) error {
	v, ok := member(value, "v")
	if !ok {
		return errors.New(`it is not an object with "v"`)
	}
	if version := value[v.Value:v.End]; string(version) != "1" {
		return fmt.Errorf(`its "v" is %.20s, and only 1 is known`, version)
	}
	return canon.Decode(value, into)
}

func assemble(to string, connect jsontext.Value, message string) (*Handoff, error) {
	id, err := did.Parse(to)
	if err != nil {
		return nil, fmt.Errorf(`its "to" is %w`, err)
	}
	h := &Handoff{To: id, Message: message}
	switch {
	case len(connect) == 0 || connect.Kind() == 'n':
	case connect.Kind() == '{':
		h.Grant = connect
	case canon.Decode(connect, &h.CardURL) != nil:
		return nil, errors.New(`its "connect" is neither a grant nor a URL`)
	}
	return h, nil
}
