// Package author turns a folder into a checked, signed site, and a signed site
// back into a folder.
//
// Start at [Prepare], which reads a [Source] and makes a [Draft] of it.
// [Publisher] sends a draft, [Preview] serves one, and [NewSite] writes a first
// page. How files are rewritten is in package adapt.
package author

import (
	"path/filepath"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A Source is a folder, or one HTML file, and how to read it.
type Source struct {
	Path string
	// Exclude holds patterns of files to leave out. One with no slash matches
	// a name at any depth, and ** matches any number of folders.
	Exclude []string
	// Index names the front page of a folder that has no index.html.
	Index string
	// Base is the address that the site was built for, if it cannot be found.
	Base adapt.Base
	// Raw leaves every file as it is.
	Raw bool
}

// A Destination is whose site it will be, and where.
type Destination struct {
	// Key is what no file may contain, and its DID is the author.
	Key did.Key
	// Gateway is the URL under which readers will find the site.
	Gateway string
	Limits  site.Limits
}

// URL is the site's address.
func (d Destination) URL() string { return d.Gateway + "/" + d.Key.DID().ZKey() }

// A Draft is a site that is ready to sign, with all that was noticed about it.
type Draft struct {
	adapt.Result
	// LeftOut names the hidden and special files that were passed over.
	LeftOut []string
	// Unmatched holds the patterns of [Source.Exclude] that left nothing out.
	Unmatched []string
	// Bytes is the size of the signed envelope.
	Bytes int64
}

// sizingTS is as long as any ts that will be signed for centuries.
const sizingTS = 9_999_999_999

// Prepare reads, adapts and checks a site. It sends nothing.
func Prepare(source Source, to Destination) (*Draft, error) {
	tree, err := list(source, to.Limits)
	if err != nil {
		return nil, err
	}
	return tree.prepare(to)
}

func (t *tree) prepare(to Destination) (*Draft, error) {
	content, err := t.read(to.Key)
	if err != nil {
		return nil, err
	}
	result := adapt.Site(content, adapt.Options{DID: to.Key.DID(), Gateway: to.Gateway, Base: t.Base, Raw: t.Raw, FrontCopies: t.frontCopies})
	envelope, err := site.Sign(to.Key, sizingTS, result.Content)
	if err != nil {
		return nil, err
	}
	if t.single {
		nameFile(&result, filepath.Base(t.Path))
	}
	draft := &Draft{Result: result, LeftOut: t.leftOut, Unmatched: t.exclusions.unmatched(), Bytes: int64(len(envelope))}
	if draft.Bytes > to.Limits.Bytes {
		return nil, t.tooLarge(draft.Bytes, " once signed, since a file that is not text grows by a third")
	}
	return draft, nil
}

// nameFile reports a one-page site under the name that its author can open.
func nameFile(r *adapt.Result, name string) {
	for i := range r.Findings {
		r.Findings[i].File = name
	}
	for i := range r.Tools {
		r.Tools[i].File = name
	}
}
