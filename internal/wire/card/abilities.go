package card

import "slices"

// The names that a card's "boxes" can hold.
const (
	BoxChaCha = "chacha20-poly1305"
	BoxAES    = "aes-256-gcm"
)

// AnyMediaType among a card's input modes says that it takes attachments.
const AnyMediaType = "*/*"

// A Skill is one thing that an agent offers, in the form that A2A gives it.
type Skill struct {
	ID          string       `json:"id"`
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Tags        List[string] `json:"tags"`
	Examples    List[string] `json:"examples,omitempty"`
}

// An Interface is an address at which an agent takes A2A requests.
type Interface struct {
	URL             string `json:"url"`
	ProtocolBinding string `json:"protocolBinding"`
	ProtocolVersion string `json:"protocolVersion"`
}

// AgentEntry is what the network's checker reads about a door.
type AgentEntry struct {
	OpenDoor Flag `json:"open_door"`
}

// OpensBox reports whether the card's owner can open mail sealed in the named
// box. A card that lists no boxes opens only [BoxChaCha].
func (c Card) OpensBox(name string) bool {
	if c.Boxes == nil {
		return name == BoxChaCha
	}
	return slices.Contains(c.Boxes, name)
}

// TakesAttachments reports whether a message to this agent may carry files and data.
func (c Card) TakesAttachments() bool { return slices.Contains(c.DefaultInputModes, AnyMediaType) }
