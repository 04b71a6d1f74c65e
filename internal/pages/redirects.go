package pages

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxTargetBytes bounds each part of a target once its placeholders are filled
// in. A rule that would pass it does not match.
const maxTargetBytes = 8 << 10

// A redirect is one line of [RedirectsFile]: FROM TO [STATUS[!]]. With a status
// other than 3xx, it serves the file at TO in place of FROM.
type redirect struct {
	line   int
	from   pattern
	to     url.URL
	status int
	// force applies the rule even where the site has a file.
	force bool
}

type redirects struct {
	all []*redirect
	// byPath has the rules whose FROM is a plain path, and patterns the others.
	byPath   map[string][]*redirect
	patterns []*redirect
}

var redirectStatuses = []int{200, 301, 302, 303, 307, 308, 404, 410}

func isRedirect(status int) bool { return status/100 == 3 }

func (r *Rules) parseRedirects(content []byte) {
	const maxPerPath = 4 // Enough for a rule of each kind: forced or not, to another host or not.
	rs := &r.redirects
	rs.byPath = map[string][]*redirect{}
	for number, line := range r.lines(RedirectsFile, content) {
		if line == "" {
			continue
		}
		if len(rs.all) == maxRedirects {
			r.ignore(RedirectsFile, number, "only %d rules are used, so the file is ignored from here on", maxRedirects)
			return
		}
		rule, err := parseRedirect(line)
		switch {
		case err != nil:
			r.ignore(RedirectsFile, number, "%v", err)
			continue
		case !rule.from.isLiteral() && len(rs.patterns) == maxPatterns:
			r.ignore(RedirectsFile, number, "only the first %d rules with a * or a placeholder are used", maxPatterns)
			continue
		case !rule.from.isLiteral():
			rs.patterns = append(rs.patterns, rule)
		case len(rs.byPath[rule.from.literals[0]]) == maxPerPath:
			r.ignore(RedirectsFile, number, "earlier rules already answer this path")
			continue
		default:
			rs.byPath[rule.from.literals[0]] = append(rs.byPath[rule.from.literals[0]], rule)
		}
		rule.line, rs.all = number, append(rs.all, rule)
	}
}

func parseRedirect(line string) (_ *redirect, err error) {
	line, _, _ = strings.Cut(line, " #")
	fields := strings.Fields(line)
	if len(fields) < 2 {
		return nil, errors.New("a rule needs a path and where it leads, as in: /old /new 301")
	}
	for _, field := range fields[1:] {
		if key, _, isPair := strings.Cut(field, "="); isPair && !strings.ContainsAny(key, "/?#") {
			return nil, fmt.Errorf("a rule cannot depend on a query, country, language, role or cookie, as with %.60q", field)
		}
	}
	if len(fields) > 3 {
		return nil, errors.New("a rule has at most three parts; write a space in a path as %20")
	}
	rule := &redirect{status: http.StatusMovedPermanently}
	if len(fields) == 3 {
		var digits string
		digits, rule.force = strings.CutSuffix(fields[2], "!")
		if rule.status, _ = strconv.Atoi(digits); !slices.Contains(redirectStatuses, rule.status) {
			return nil, fmt.Errorf("the status %.60q is not one of %v", fields[2], redirectStatuses)
		}
	}
	if rule.from, err = parsePattern(fields[0]); err != nil {
		return nil, err
	}
	if rule.to, err = parseTarget(fields[1]); err != nil {
		return nil, err
	}
	if rule.to.Host != "" && !isRedirect(rule.status) {
		return nil, errors.New("nothing is proxied from another host; use status 301 or 302 to send the visitor there")
	}
	return rule, nil
}

// startsWithHost matches a target that was meant for another host and lacks its scheme.
var startsWithHost = regexp.MustCompile(`(?i)^(www\.|[\w.-]+\.[a-z]{2,}/)`)

func parseTarget(text string) (url.URL, error) {
	if _, err := strconv.Atoi(strings.TrimSuffix(text, "!")); err == nil {
		return url.URL{}, errors.New("the rule has a status but no target; write the path to lead to before it")
	}
	if startsWithHost.MatchString(text) {
		return url.URL{}, fmt.Errorf("the target %.60q needs https:// before it if it is on another host, or / if it is a path", text)
	}
	to, err := url.Parse(text)
	if err != nil || to.User != nil || !slices.Contains([]string{"", "http", "https"}, to.Scheme) || (to.Scheme != "" && to.Host == "") {
		return url.URL{}, fmt.Errorf("the target %.60q is not a path or an http(s) address with a fixed host", text)
	}
	to.Path = rooted(to.Path)
	return *to, nil
}

// match returns the first rule that applies to a path, and where it leads.
// exists says that the site has a file there.
func (rs *redirects) match(path string, exists bool, place Place) (*redirect, url.URL) {
	applies := func(rule *redirect) bool {
		return (rule.force || !exists) && (rule.to.Host == "" || place != UnderPath)
	}
	var literal *redirect
	candidates := rs.byPath[strings.TrimSuffix(path, "/")]
	if i := slices.IndexFunc(candidates, applies); i >= 0 {
		literal = candidates[i]
	}
	for _, rule := range rs.patterns {
		if literal != nil && literal.line < rule.line {
			break
		}
		if !applies(rule) {
			continue
		}
		if values, matches := rule.from.match(path); matches {
			if to, fits := rule.target(values); fits {
				return rule, to
			}
		}
	}
	if literal == nil {
		return nil, url.URL{}
	}
	to, _ := literal.target(nil)
	return literal, to
}

// target fills in the rule's placeholders. The values come from the request,
// so the path is then cleaned: it cannot climb out of the site, or start with
// "//" and so name a host.
func (rule *redirect) target(values []string) (to url.URL, fits bool) {
	fits = true
	fill := func(text string, escape func(string) string) string {
		if len(values) == 0 {
			return text
		}
		size := len(text)
		return placeholder.ReplaceAllStringFunc(text, func(name string) string {
			i := slices.Index(rule.from.names, name[1:])
			if i < 0 || !fits {
				return name
			}
			size += len(values[i])
			fits = size <= maxTargetBytes
			return escape(values[i])
		})
	}
	asIs := func(value string) string { return value } // URL.String escapes these parts.
	to = rule.to
	to.Path, to.RawQuery, to.Fragment = fill(to.Path, asIs), fill(to.RawQuery, url.QueryEscape), fill(to.Fragment, asIs)
	cleaned := path.Clean(to.Path)
	if strings.HasSuffix(to.Path, "/") && cleaned != "/" {
		cleaned += "/"
	}
	to.Path = cleaned
	return to, fits
}

func (r *Rules) redirectProblems(s Site, place Place) (problems []Problem) {
	for _, rule := range r.redirects.all {
		if text, needs := r.redirectProblem(s, place, rule); text != "" {
			problems = append(problems, Problem{File: RedirectsFile, Line: rule.line, Text: text, Needs: needs})
		}
	}
	return problems
}

func (r *Rules) redirectProblem(s Site, place Place, rule *redirect) (text string, needs Place) {
	example := rule.from.example()
	exists := Resolve(s, example).Status != http.StatusNotFound
	// The origin honours most, so a rule that is not chosen there never is.
	chosen, to := r.redirects.match(example, exists, OnOrigin)
	switch {
	case exists && !rule.force && rule.from.isLiteral():
		return "the site has a file at this path, which wins; put ! after the status to force the rule", UnderPath
	case chosen != nil && chosen.line < rule.line && chosen.to.Host == "":
		return fmt.Sprintf("line %d answers this path first", chosen.line), UnderPath
	case rule.to.Host != "" && place == UnderPath:
		return "a redirect to another host works only on the site's own origin", OnOrigin
	case chosen == rule && isRedirect(rule.status) && !r.redirectEnds(s, place, "", to):
		return fmt.Sprintf("from %.60q this redirects in a loop or over %d times, and is ignored wherever it does", example, maxHops), UnderPath
	case !isRedirect(rule.status) && !rule.hasPlaceholder() && fileAt(s, rule.to.Path) == "":
		return fmt.Sprintf("the site has no file at %.60q", rule.to.Path), UnderPath
	}
	return "", UnderPath
}

func (rule *redirect) hasPlaceholder() bool {
	return slices.ContainsFunc(rule.from.names, func(name string) bool { return strings.Contains(rule.to.Path, ":"+name) })
}

// ServedElsewhere lists the files that rules serve at other paths than their
// own, such as the one page of an app. Relative links in them cannot work.
func (r *Rules) ServedElsewhere(s Site) (files []string) {
	if r == nil {
		return nil
	}
	for _, rule := range r.redirects.all {
		if file := fileAt(s, rule.to.Path); !isRedirect(rule.status) && file != "" {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}
