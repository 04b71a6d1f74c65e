package site_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/canon"
	"relayd/internal/wire/site"
)

var key = wiretest.Key("author")

// envelope signs any members, with SELF for the signer's DID.
func envelope(t testing.TB, members string) []byte {
	members = `"typ":"agentsite","ts":1.5,` + strings.ReplaceAll(members, "SELF", `"`+key.DID().String()+`"`)
	payload, err := canon.Format([]byte("{" + members + "}"))
	testkit.Must(t, err)
	return []byte("{" + members + `,"sig":"` + key.Sign(payload) + `"}`)
}

// rebuild takes a site apart and joins it again, as a relay does.
func rebuild(v *site.Verified, content func(path string) []byte) ([]byte, error) {
	outline, err := site.ParseSkeleton(v.Skeleton())
	if err != nil {
		return nil, err
	}
	copyFile := func(w io.Writer, path string) error {
		for piece := range slices.Chunk(content(path), 2) {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}
	var whole bytes.Buffer
	err = errors.Join(outline.Assemble(&whole, bytes.NewReader(v.Skeleton()), copyFile), outline.Verify(bytes.NewReader(v.Skeleton()), copyFile))
	return whole.Bytes(), err
}

func TestAnyFilesComeBackByteForByte(t *testing.T) {
	paths := rapid.StringMatching(`[a-cé "%#😀]{1,3}(/[a-c]{1,2}){0,2}`)
	bodies := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	testkit.Property(t, func(t *rapid.T) {
		files := rapid.MapOf(paths, bodies).Draw(t, "files")
		raw, err := site.Sign(key, 7, site.Content{Files: files})
		v, verifyErr := site.Verify(raw, site.DefaultLimits)
		if err := errors.Join(err, verifyErr); err != nil {
			t.Fatal(err)
		}
		same := func(f site.File, body []byte) bool { return bytes.Equal(f.Body, body) && f.Text == utf8.Valid(body) }
		if !maps.EqualFunc(v.Files(), files, same) || v.Withdrawn() != (len(files) == 0) || v.DID() != key.DID() {
			t.Fatalf("got %v", v.Files())
		}
		if whole, err := rebuild(v, func(path string) []byte { return files[path] }); err != nil || !bytes.Equal(whole, raw) {
			t.Fatalf("rebuilt as %s, %v; want %s", whole, err, raw)
		}
		if _, err := rebuild(v, func(path string) []byte { return slices.Concat(files[path], []byte("!")) }); err == nil && len(files) > 0 {
			t.Fatal("altered files verify")
		}
	})
}

func TestOnePage(t *testing.T) {
	page := []byte("\uFEFF<h1>\"é\"</h1>\r\n")
	raw, err := site.Sign(key, 1, site.Content{Single: true, Files: map[string][]byte{site.Index: page}})
	testkit.Must(t, err)
	v, err := site.Verify(raw, site.DefaultLimits)
	testkit.Must(t, err)
	if !v.Single() || !bytes.Equal(v.Files()[site.Index].Body, page) || !bytes.HasSuffix(raw, []byte(`"v":1}`)) {
		t.Fatalf("got %s", raw)
	}
	_, err = site.Sign(key, 1, site.Content{Single: true, Files: map[string][]byte{site.Index: {0xff}}})
	testkit.Refused(t, err, "UTF-8")
}

var refused = map[string]string{
	`"v":2,"DID":SELF,"files":{}`:                             `"did" is missing`,
	`"v":2,"did":"","files":{}`:                               "no DID",
	`"v":3,"did":SELF,"files":{}`:                             "version 3",
	`"v":2,"did":SELF`:                                        `"files" is missing`,
	`"v":2,"did":SELF,"files":null`:                           "not an object",
	`"v":2,"did":SELF,"files":{"a":1}`:                        "not a string",
	`"v":2,"did":SELF,"files":{"../a":""}`:                    "segment",
	`"v":2,"did":SELF,"files":{"a":""},"assets":{"a":"/w=="}`: "in both",
	`"v":2,"did":SELF,"files":{},"assets":{"a":"/w"}`:         "base64",
	`"v":2,"did":SELF,"files":{},"assets":{"a":"/x=="}`:       "base64",
	`"v":2,"did":SELF,"files":{},"assets":{"a":"/w==\n"}`:     "base64",
	`"v":1,"did":SELF,"files":{}`:                             `"html" must be a string`,

	`"v":1,"html":"","did":"` + wiretest.Key("other").DID().String() + `"`: "bad signature",
}

func TestRefusals(t *testing.T) {
	for members, want := range refused {
		_, err := site.Verify(envelope(t, members), site.DefaultLimits)
		testkit.Refused(t, err, want)
	}
	twice := bytes.Replace(envelope(t, `"v":1,"did":SELF,"html":"signed"`), []byte("{"), []byte(`{"html":"forged",`), 1)
	_, err := site.Verify(twice, site.DefaultLimits)
	testkit.Refused(t, err, `duplicate member "html"`)
}

func TestLimitsAreExact(t *testing.T) {
	raw := wiretest.Site(t, key, 1, "12345", "text", "b", "\xff").Bytes()
	size := int64(len(raw))
	_, err := site.Verify(raw, site.Limits{Bytes: size, Files: 2, PathBytes: 5})
	testkit.Must(t, err)
	for _, limits := range []site.Limits{{Bytes: size - 1, Files: 2, PathBytes: 5}, {Bytes: size, Files: 1, PathBytes: 5}, {Bytes: size, Files: 2, PathBytes: 4}} {
		if _, err := site.Verify(raw, limits); !errors.Is(err, site.ErrTooLarge) {
			t.Errorf("under %+v: %v", limits, err)
		}
	}
	_, err = site.ParseSkeleton(raw)
	testkit.Refused(t, err, "not a canonical skeleton")
}

var validPaths = map[string]bool{
	"index.html": true, ".well-known/a": true, "a b/é%#?": true, "...": true,
	"": false, "/a": false, "a/": false, "a//b": false, ".": false, "a/../b": false, `a\b`: false,
	"a\x00": false, "a\r": false, "a\x7f": false, "a\u0085": false, "a\xff": false,
}

func TestCheckPath(t *testing.T) {
	for name, valid := range validPaths {
		if err := site.CheckPath(name); (err == nil) != valid {
			t.Errorf("CheckPath(%q): %v", name, err)
		}
	}
}

func FuzzCheckPath(f *testing.F) {
	for name := range validPaths {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if site.CheckPath(name) == nil && (!fs.ValidPath(name) || path.Join("/root", name) != "/root/"+name) {
			t.Fatalf("%q does not name one file inside its folder", name)
		}
	})
}

// FuzzVerify signs what it is given, so that it gets past the signature.
func FuzzVerify(f *testing.F) {
	for members := range refused {
		f.Add(members)
	}
	f.Add(`"v":1,"did":SELF,"html":"\u003c\n","files":{"ignored":"x"}`)
	f.Add(`"v":2,"did":SELF,"a":1.0,"assets":{"t":"dGV4dA==","e":""},"files":{"\"":"\ud83d\ude00"},"html":"x","zz":[]`)
	f.Fuzz(func(t *testing.T, members string) {
		if _, err := canon.Format([]byte(`{"typ":0,"ts":0,` + strings.ReplaceAll(members, "SELF", `""`) + "}")); err != nil {
			t.Skip()
		}
		v, err := site.Verify(envelope(t, members), site.DefaultLimits)
		if err != nil {
			return
		}
		if whole, err := rebuild(v, func(path string) []byte { return v.Files()[path].Body }); err != nil || !bytes.Equal(whole, v.Bytes()) {
			t.Fatalf("%s was rebuilt as %s, %v", v.Bytes(), whole, err)
		}
	})
}
