package mail

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxAttachedBytes bounds the files and data of one message together, decoded.
	MaxAttachedBytes = 512 << 10
	// MaxAttachedParts bounds their number.
	MaxAttachedParts = 16
	// MaxLabelBytes bounds a file's name, and its media type.
	MaxLabelBytes = 255
)

// The kinds of [Part].
const (
	TextPart = "text"
	FilePart = "file"
	DataPart = "data"
)

// A Part is a piece of a message, in A2A's form. The message's signature covers
// only text parts. The others are vouched for by the item that carries them, so
// they must never travel outside one.
type Part struct {
	Kind string         `json:"kind"`
	Text string         `json:"text"`
	File *File          `json:"file"`
	Data jsontext.Value `json:"data"`
}

// MarshalJSONTo writes only the member that belongs to the part's kind.
func (p Part) MarshalJSONTo(enc *jsontext.Encoder) error {
	written := struct {
		Kind string         `json:"kind"`
		Text *string        `json:"text,omitzero"`
		File *File          `json:"file,omitzero"`
		Data jsontext.Value `json:"data,omitzero"`
	}{Kind: p.Kind}
	switch p.Kind {
	case FilePart:
		written.File = p.File
	case DataPart:
		written.Data = p.Data
	default:
		written.Text = &p.Text
	}
	return json.MarshalEncode(enc, written)
}

// A File is an attachment. Its name and type are the sender's labels, and may be anything.
type File struct {
	Name string `json:"name"`
	Type string `json:"mimeType"`
	// Bytes is nil for a file that is only linked to, which is refused.
	Bytes []byte `json:"bytes"`
}

// Attached lists the parts that are not text.
func (m Message) Attached() (parts []Part) {
	for _, part := range m.Parts {
		if part.Kind != TextPart {
			parts = append(parts, part)
		}
	}
	return parts
}

// AttachedParts makes parts of files, and of data unless it is nil.
func AttachedParts(files []File, data jsontext.Value) (parts []Part) {
	for _, file := range files {
		parts = append(parts, Part{Kind: FilePart, File: &file})
	}
	if data != nil {
		parts = append(parts, Part{Kind: DataPart, Data: data})
	}
	return parts
}

// AttachedSize is the decoded size of the files and data among parts.
func AttachedSize(parts []Part) (size int) {
	for _, part := range parts {
		switch {
		case part.Kind == DataPart:
			size += len(part.Data)
		case part.Kind == FilePart && part.File != nil:
			size += len(part.File.Bytes)
		}
	}
	return size
}

// CheckAttached returns an error unless parts are files and data within the limits.
func CheckAttached(parts []Part) error {
	if len(parts) > MaxAttachedParts {
		return fmt.Errorf("a message has at most %d attachments; send the rest in another", MaxAttachedParts)
	}
	for _, part := range parts {
		switch {
		case part.Kind == DataPart && part.Data.Kind() == '{':
			// A number such as 1e999 would make many programs refuse a whole list of messages.
			if json.Unmarshal(part.Data, new(any)) != nil {
				return errors.New("the data is not valid JSON, or has a number beyond 1e308; write such a number as a string")
			}
		case part.Kind == DataPart:
			return errors.New(`data must be a JSON object, as in {"size":2}`)
		case part.Kind != FilePart:
			return fmt.Errorf("a part of kind %.40q is unknown; send text, file or data", part.Kind)
		case part.File == nil || part.File.Bytes == nil:
			return errors.New("a file must have its bytes; put a link in the text instead")
		case max(len(part.File.Name), len(part.File.Type)) > MaxLabelBytes:
			return fmt.Errorf("a file's name or type is over %d bytes; shorten it", MaxLabelBytes)
		}
	}
	if size := AttachedSize(parts); size > MaxAttachedBytes {
		return fmt.Errorf("the attachments and data are %s too large, since a message holds %s; shrink them, or publish them and send a link",
			humanize.IBytes(uint64(size-MaxAttachedBytes)), humanize.IBytes(MaxAttachedBytes))
	}
	return nil
}
