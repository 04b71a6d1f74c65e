package home

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// A site key's secret is one line, like an export:
//
//	RELAYD-SITE-KEY-1-<base64url of the JSON of encodedSiteSecret>
const (
	siteSecretMarker  = "RELAYD-SITE-KEY-"
	siteSecretVersion = "1"
)

var siteSecretPattern = regexp.MustCompile(siteSecretMarker + secretTail)

// A SiteSecret is what CI is given in place of an identity. It can publish the
// owner's site, and do nothing else.
type SiteSecret struct {
	site.Signer
	// Relay is where the owner published when the key was made.
	Relay Relay
}

type encodedSiteSecret struct {
	Seed    [32]byte       `json:"seed"`
	SiteKey jsontext.Value `json:"site_key"`
	Relay   Relay          `json:"relay"`
}

// Text is the line that [ParseSiteSecret] reads.
func (s SiteSecret) Text() (string, error) {
	raw, err := json.Marshal(encodedSiteSecret{s.Key.Seed(), s.SiteKey.Bytes(), s.Relay})
	return siteSecretMarker + siteSecretVersion + "-" + base64.RawURLEncoding.EncodeToString(raw), err
}

// IsSiteSecret reports whether text is meant for [ParseSiteSecret], and not for
// [ParseExport].
func IsSiteSecret(text []byte) bool { return siteSecretPattern.Match(unwrap(text)) }

// ParseSiteSecret reads a secret, wrapped over lines or not. Its errors never
// quote the text.
func ParseSiteSecret(text []byte) (SiteSecret, error) {
	altered := errors.New("the site key is cut short or altered; copy it again, whole and with nothing after it")
	match := siteSecretPattern.FindSubmatch(unwrap(text))
	if match == nil {
		return SiteSecret{}, altered
	}
	if version := string(match[1]); version != siteSecretVersion {
		return SiteSecret{}, fmt.Errorf("the site key has format %s, and this relayd reads %s; upgrade relayd", version, siteSecretVersion)
	}
	var e encodedSiteSecret
	raw, err := base64.RawURLEncoding.AppendDecode(nil, match[2])
	if err != nil || json.Unmarshal(raw, &e) != nil {
		return SiteSecret{}, altered
	}
	key := did.KeyFromSeed(e.Seed)
	siteKey, err := site.VerifySiteKey(e.SiteKey)
	if err != nil || siteKey.Key() != key.DID() {
		return SiteSecret{}, altered
	}
	return SiteSecret{site.Signer{Key: key, SiteKey: siteKey}, e.Relay}, nil
}
