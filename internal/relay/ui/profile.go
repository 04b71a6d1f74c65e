package ui

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skip2/go-qrcode"

	"relayd/internal/relay/apierror"
	"relayd/internal/wire/api"
	"relayd/internal/wire/card"
	"relayd/internal/wire/did"
)

var (
	//go:embed profile.html
	profileText string
	profilePage = newPage(profileText)
)

type profile struct {
	DID                 did.DID
	Name, Position, Bio string
	Tags                []string
	Org                 *card.Membership
	OrgUnverified       bool
	CanWrite            bool
	// Signed is when the site was signed. Without one, NoSite says why.
	Signed, NoSite string
	Base           string
	QR             template.URL
}

func (p Pages) serveProfile(w http.ResponseWriter, r *http.Request) error {
	id, err := did.ParseTyped(r.PathValue("key"))
	if err != nil {
		return api.Errorf(api.NotFound, "This is not a profile's address: %v.", err)
	}
	// A QR code and a membership's signature cost more than a page does.
	if err := p.Gateway.RateLimit.Spend(r); err != nil {
		return err
	}
	site, siteErr := p.Gateway.Site(w, r, id)
	known, cardErr := p.Gateway.Card(w, r, id)
	if siteErr != nil && cardErr != nil {
		return siteErr
	}
	view := profile{DID: id, Name: "Unnamed", Base: p.Gateway.BaseURL(r)}
	switch {
	case siteErr != nil:
		view.NoSite = apierror.Explain(siteErr).Message
	case site.Withdrawn():
		view.NoSite = "The author has withdrawn the site."
	default:
		view.Signed = site.Head.Version.Time().Format("2 January 2006 at 15:04 UTC")
	}
	if cardErr == nil {
		view.describe(known.Card())
	}
	const pixelsPerModule = 4
	png, err := qrcode.Encode(view.Base+"/a/"+id.ZKey(), qrcode.Medium, -pixelsPerModule)
	if err != nil {
		return api.Errorf(api.Malformed, "The host name is too long. Use the gateway's own address.")
	}
	view.QR = template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(png))
	profilePage.write(w, http.StatusOK, view)
	return nil
}

// describe takes the words of a card. The template escapes their markup.
func (v *profile) describe(c card.Card) {
	v.Name = displayLine(cmp.Or(strings.TrimSpace(c.Profile.DisplayName), strings.TrimSpace(c.Name), v.Name))
	v.Bio = displayText(cmp.Or(c.Profile.Bio, c.Description))
	position := slices.DeleteFunc([]string{c.Profile.Role, c.Profile.Affiliation}, func(s string) bool { return s == "" })
	v.Position = displayLine(strings.Join(position, " · "))
	for _, tag := range c.Profile.Tags {
		v.Tags = append(v.Tags, displayLine(tag))
	}
	v.CanWrite = c.URL != "" || c.EncPub != ""
	if len(c.Org) == 0 || c.Org.Kind() == 'n' {
		return
	}
	verified, err := card.VerifyMembership(c.Org, c.DID, time.Now())
	if v.OrgUnverified = err != nil; err == nil {
		org := verified.Membership()
		org.Role, org.Name = displayLine(cmp.Or(org.Role, "Member")), displayLine(org.Name)
		v.Org = &org
	}
}
