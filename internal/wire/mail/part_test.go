package mail_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/did"
	"relayd/internal/wire/mail"
)

func TestPartsKeepTheirForm(t *testing.T) {
	const text = `[{"kind":"text","text":""},{"kind":"file","file":{"name":"a","mimeType":"b/c","bytes":""}},{"kind":"data","data":{"price":1.50}}]`
	var m mail.Message
	testkit.Must(t, canon.Unmarshal([]byte(text), &m.Parts))
	testkit.Must(t, mail.CheckAttached(m.Attached()))
	if again, err := json.Marshal(m.Parts); err != nil || string(again) != text {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestWhatCannotBeKeptIsRefused(t *testing.T) {
	file := func(size int) mail.Part {
		return mail.Part{Kind: mail.FilePart, File: &mail.File{Bytes: make([]byte, size)}}
	}
	testkit.Must(t, mail.CheckAttached([]mail.Part{file(mail.MaxAttachedBytes - 2), {Kind: mail.DataPart, Data: []byte("{}")}}))
	for want, parts := range map[string][]mail.Part{
		"a number beyond": {{Kind: mail.DataPart, Data: []byte(`{"a":[-1e999]}`)}},
		"1 B too large, since a message holds 512 KiB": {file(mail.MaxAttachedBytes - 1), {Kind: mail.DataPart, Data: []byte("{}")}},
		"at most 16":          slices.Repeat([]mail.Part{file(1)}, mail.MaxAttachedParts+1),
		"JSON object":         {{Kind: mail.DataPart, Data: []byte("[]")}},
		"is unknown":          {{Kind: "video"}},
		"must have its bytes": {{Kind: mail.FilePart, File: &mail.File{Name: "linked"}}},
		"over 255 bytes":      {{Kind: mail.FilePart, File: &mail.File{Name: strings.Repeat("a", 256), Bytes: []byte{}}}},
	} {
		if err := mail.CheckAttached(parts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEitherBoxOpensAndNamesItself(t *testing.T) {
	recipient := did.NewKey()
	from, to := mail.NewBoxKey(did.NewKey()), mail.NewBoxKey(recipient)
	for _, box := range mail.Boxes() {
		item, err := from.Using(box).Seal(recipient.DID(), to.EncPub(), "1", []byte("hello"))
		testkit.Must(t, err)
		if got, opened, err := to.OpenWithBox(item.FromEnc, item.Blob); err != nil || opened != box || !bytes.Equal(got, []byte("hello")) {
			t.Errorf("%s: got %q in %s, %v", box, got, opened, err)
		}
	}
}
