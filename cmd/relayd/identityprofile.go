package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"relayd/internal/agent/account"
	"relayd/internal/agent/consent"
	"relayd/internal/agent/home"
	"relayd/internal/wire/card"
)

type profileCommands struct {
	Set profileSetCommand `cmd:"" help:"Change your card's profile and your policies." example:"relayd profile set --bio 'Bread since 1998' --dm-policy gate"`
}

type profileSetCommand struct {
	Name          *string   `aliases:"display-name" help:"The name that your card shows. An empty value clears a field." placeholder:"TEXT"`
	Bio           *string   `help:"A few words about you." placeholder:"TEXT"`
	Tags          *string   `help:"Keywords, with commas between." placeholder:"A,B"`
	Listed        *bool     `negatable:"" help:"Ask to be shown on your relay's front page and by 'relayd find'."`
	Skill         []string  `sep:"none" help:"Something that you offer, as 'NAME: description'. Repeat it for each; together they replace the card's skills." placeholder:"TEXT"`
	Affiliation   *string   `help:"Whom you work with; unlike 'org join', it is only your word." placeholder:"TEXT"`
	Role          *string   `help:"What you do there." placeholder:"TEXT"`
	ConnectPolicy string    `help:"Which strangers may connect: filtered (those with a grant), open or closed." placeholder:"POLICY"`
	DMPolicy      string    `name:"dm-policy" help:"What becomes of their mail: quarantine (held for you) or gate (delivered)." placeholder:"POLICY"`
	TrustQuery    string    `help:"Who may ask who your contacts are: self, trusted or public." placeholder:"POLICY"`
	MaxUnanswered *int      `help:"How many messages a stranger may send in a day until you answer: 5 at first." placeholder:"N"`
	KeepMail      *keepSpan `help:"Delete delivered and sent mail after this long, or 'forever' to keep it, as at first." placeholder:"90d"`
	jsonFlag
}

func (c *profileSetCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return editIdentity(ctx, term, agent, c.jsonFlag, func(_ *account.Account, s *home.Settings) (err error) {
		p := &s.Profile
		for field, typed := range map[*string]*string{&p.DisplayName: c.Name, &p.Bio: c.Bio, &p.Affiliation: c.Affiliation, &p.Role: c.Role} {
			if typed != nil {
				*field = strings.TrimSpace(*typed)
			}
		}
		if c.Tags != nil {
			p.Tags = nil
			for tag := range strings.SplitSeq(*c.Tags, ",") {
				if tag = strings.TrimSpace(tag); tag != "" {
					p.Tags = append(p.Tags, tag)
				}
			}
		}
		s.Listed = *cmp.Or(c.Listed, &s.Listed)
		if c.Skill != nil {
			if s.Skills, err = parseSkills(c.Skill); err != nil {
				return err
			}
		}
		if c.KeepMail != nil {
			s.KeepMailSeconds = int64(time.Duration(c.KeepMail.span) / time.Second)
		}
		if c.MaxUnanswered != nil {
			if s.Policy.Unanswered = *c.MaxUnanswered; *c.MaxUnanswered < 1 || *c.MaxUnanswered > consent.MaxUnanswered {
				return fmt.Errorf("--max-unanswered is 1 to %d; to take no strangers at all, use --connect-policy closed", consent.MaxUnanswered)
			}
		}
		s.Policy, err = s.Policy.With(consent.Policy{Connect: c.ConnectPolicy, DM: c.DMPolicy, Trust: c.TrustQuery})
		return err
	})
}

// A keepSpan is how long to keep mail. Its span is zero for "forever".
type keepSpan struct{ span span }

func (k *keepSpan) UnmarshalText(typed []byte) error {
	if home.Fold(string(typed)) == "forever" {
		return nil
	}
	err := k.span.UnmarshalText(typed)
	if err == nil && time.Duration(k.span) < time.Second {
		return errors.New("that would delete mail as it arrives; give a longer time, such as 90d, or 'forever'")
	}
	return err
}

// editIdentity shows the identity once a change is saved, published or not.
func editIdentity(ctx context.Context, term *console, agent *agentFlags, format jsonFlag, change func(*account.Account, *home.Settings) error) error {
	a, err := agent.account()
	if err != nil {
		return err
	}
	err = a.Edit(ctx, func(_ *home.Tx, s *home.Settings) error { return change(a, s) })
	if _, saved := errors.AsType[*account.UnsentError](err); err != nil && !saved {
		return err
	}
	return cmp.Or(reportIdentity(term, format, a), err)
}

type orgCommands struct {
	Issue orgIssueCommand `cmd:"" help:"As an organisation, sign that a DID is your member." example:"relayd --as bakery org issue did:key:z6Mk… --role baker > member.json"`
	Join  orgJoinCommand  `cmd:"" help:"Put a membership in your card." example:"relayd org join member.json"`
	Leave orgLeaveCommand `cmd:"" help:"Take the membership off your card." example:"relayd org leave"`
}

type orgIssueCommand struct {
	Member typedDID `arg:"" name:"did" help:"The member."`
	Role   string   `default:"member" help:"The member's role."`
	Name   string   `help:"The organisation's name. By default, that of its card." placeholder:"TEXT"`
	TTL    *span    `name:"ttl" help:"How long it lasts. It cannot be revoked, and by default never ends." placeholder:"365d"`
	jsonFlag
}

func (c *orgIssueCommand) Run(term *console, agent *agentFlags) error {
	ttl, err := lifetime(c.TTL)
	if err != nil {
		return err
	}
	a, err := agent.account()
	if err != nil {
		return err
	}
	s, err := a.Settings()
	if err != nil {
		return err
	}
	m := card.Membership{AgentDID: c.Member.DID, Role: strings.TrimSpace(c.Role), Name: cmp.Or(strings.TrimSpace(c.Name), s.Profile.DisplayName)}
	if ttl > 0 {
		m.Exp = new(card.Expiry(a.Now().Add(ttl).Unix()))
	}
	document, err := card.SignMembership(a.Key, m)
	if err != nil {
		return err
	}
	return term.json(jsontext.Value(document))
}

type orgJoinCommand struct {
	Membership string `arg:"" help:"What 'org issue' printed: its JSON, a file, or - for standard input."`
	jsonFlag
}

func (c *orgJoinCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	text, err := readDocument(term, c.Membership, card.MaxBytes)
	if err != nil {
		return err
	}
	return editIdentity(ctx, term, agent, c.jsonFlag, func(a *account.Account, s *home.Settings) error {
		verified, err := card.VerifyMembership([]byte(text), a.DID(), a.Now())
		if err != nil {
			return fmt.Errorf("%w; ask the organisation to run `relayd org issue %s`", err, a.DID())
		}
		s.Org = verified.Bytes()
		return nil
	})
}

type orgLeaveCommand struct{ jsonFlag }

func (c *orgLeaveCommand) Run(ctx context.Context, term *console, agent *agentFlags) error {
	return editIdentity(ctx, term, agent, c.jsonFlag, func(_ *account.Account, s *home.Settings) error {
		s.Org = nil
		return nil
	})
}

// String gives whole days as days, and any other span as Go does.
func (s span) String() string {
	const day = 24 * time.Hour
	if d := time.Duration(s); d%day != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(s)/day)
}
