package content

import (
	"context"

	"relayd/internal/pages"
	"relayd/internal/wire/site"
)

// parsedRules tells a site with no rules from one whose rules are not read yet.
type parsedRules struct{ *pages.Rules }

var rulesFiles = [...]string{pages.RedirectsFile, pages.HeadersFile}

// Rules returns the view's redirects and headers. They are read, checked and
// parsed at the first call, which may wait for a holder.
func (v View) Rules(ctx context.Context) (*pages.Rules, error) {
	cached := &v.pathRules
	if v.onOrigin && (v.origin[pages.RedirectsFile] != nil || v.origin[pages.HeadersFile] != nil) {
		cached = &v.originRules
	}
	if parsed := cached.Load(); parsed != nil {
		return parsed.Rules, nil
	}
	var texts [len(rulesFiles)][]byte
	for i, path := range rulesFiles {
		f := v.File(path)
		if f == nil {
			continue
		}
		err := f.withStart(ctx, min(f.Plain.Size, site.BlobSize), v.repository.loading, func(start []byte) error {
			texts[i] = append(texts[i], start[:min(len(start), pages.MaxRulesBytes+1)]...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	cached.CompareAndSwap(nil, &parsedRules{pages.ParseRules(texts[0], texts[1])})
	return cached.Load().Rules, nil
}

// rulesWeight estimates the memory of both views' rules.
func (v *Site) rulesWeight() (weight int64) {
	for _, path := range rulesFiles {
		for _, f := range []*File{v.files[path], v.origin[path]} {
			if f != nil {
				weight += pages.RulesWeight(f.Plain.Size)
			}
		}
	}
	return weight
}
