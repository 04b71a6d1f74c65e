package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"relayd/internal/testkit"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)|<img src="([^"]+)"`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	quotedText  = regexp.MustCompile(`'[^'\n]*'|"[^"$\n]*"`)
	relaydRun   = regexp.MustCompile(`(?m)(?:^|[\s(])relayd +([^\n#|;&<>()]*)`)
	commandWord = regexp.MustCompile(`^[a-z][a-z-]*$`)
	longFlag    = regexp.MustCompile(`^--[a-z][a-z-]*`)
)

// A manualPage is the README or a page under docs/.
type manualPage struct {
	// prose is the page without its fenced blocks.
	prose string
	// shell holds its blocks of shell commands.
	shell []string
}

// readManual returns each page by its path from the repository's root.
func readManual(t *testing.T) map[string]manualPage {
	t.Chdir(testkit.Root(t))
	paths, err := filepath.Glob("docs/*.md")
	testkit.Must(t, err)
	pages := map[string]manualPage{}
	for _, path := range append(paths, "README.md") {
		text, err := os.ReadFile(path)
		testkit.Must(t, err)
		page := manualPage{prose: fencedBlock.ReplaceAllString(string(text), "")}
		for _, block := range fencedBlock.FindAllStringSubmatch(string(text), -1) {
			if block[1] == "sh" {
				page.shell = append(page.shell, strings.ReplaceAll(block[2], "\\\n", " "))
			}
		}
		pages[path] = page
	}
	return pages
}

// hasAnchor reports whether GitHub gives one of the page's headings that anchor.
func (p manualPage) hasAnchor(anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(p.prose, -1), func(h []string) bool {
		return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	})
}

func TestManualLinksResolve(t *testing.T) {
	pages := readManual(t)
	for path, page := range pages {
		for _, link := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(page.prose, ""), -1) {
			target := link[1] + link[2]
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			linked := path
			if file != "" {
				linked = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(linked); err != nil {
				t.Errorf("%s links to %s: %v", path, target, err)
			} else if anchor != "" && !pages[linked].hasAnchor(anchor) {
				t.Errorf("%s links to %s, but that page has no such heading", path, target)
			}
		}
	}
}

// findFlag returns the flag that word spells, among those that command takes.
func findFlag(command *kong.Node, word string) *kong.Flag {
	name := strings.TrimPrefix(word, "--")
	for _, flag := range slices.Concat(command.AllFlags(false)...) {
		if flag.Name == name || slices.Contains(flag.Aliases, name) || (flag.Tag.Negatable != "" && "no-"+flag.Name == name) {
			return flag
		}
	}
	if command.DefaultCmd != nil {
		return findFlag(command.DefaultCmd, word)
	}
	return nil
}

// unknownWord returns the first of words that should be a command or a flag and
// is not. Values are not judged, since the manual shows placeholders for them.
func unknownWord(command *kong.Node, words []string) string {
	for i := 0; i < len(words); i++ {
		word := words[i]
		if name := longFlag.FindString(word); name != "" {
			flag := findFlag(command, name)
			if flag == nil {
				return word
			}
			if !flag.IsBool() && name == word {
				i++ // The next word is its value.
			}
		} else if len(command.Children) > 0 && commandWord.MatchString(word) {
			child := slices.IndexFunc(command.Children, func(c *kong.Node) bool { return c.Name == word || slices.Contains(c.Aliases, word) })
			switch {
			case child >= 0:
				command = command.Children[child]
			case command.DefaultCmd != nil && len(command.DefaultCmd.Positional) > 0:
				command = command.DefaultCmd
			default:
				return word
			}
		}
	}
	return ""
}

func TestManualShowsOnlyRealCommandsAndFlags(t *testing.T) {
	parser, err := newParser(&commandLine{}, &console{Out: io.Discard, Err: io.Discard})
	testkit.Must(t, err)
	root := parser.Model.Node
	for path, page := range readManual(t) {
		examples := page.shell
		for _, span := range codeSpan.FindAllStringSubmatch(page.prose, -1) {
			// Prose often leaves "relayd" out, as in `admin block`, or names a flag alone.
			first, _, hasMore := strings.Cut(span[1], " ")
			if hasMore && slices.ContainsFunc(root.Children, func(c *kong.Node) bool { return c.Name == first }) {
				span[1] = "relayd " + span[1]
			}
			examples = append(examples, span[1])
			flag := longFlag.FindString(first)
			if flag != "" && !slices.ContainsFunc(root.Leaves(false), func(c *kong.Node) bool { return findFlag(c, flag) != nil }) {
				t.Errorf("%s names %s, which no command takes", path, flag)
			}
		}
		for _, run := range relaydRun.FindAllStringSubmatch(quotedText.ReplaceAllString(strings.Join(examples, "\n"), "TEXT"), -1) {
			if word := unknownWord(root, strings.Fields(run[1])); word != "" {
				t.Errorf("%s shows `relayd %s`, but %s does not exist there", path, run[1], word)
			}
		}
	}
}

func TestUnknownWordFindsMistakes(t *testing.T) {
	parser, err := newParser(&commandLine{}, &console{Out: io.Discard, Err: io.Discard})
	testkit.Must(t, err)
	for line, want := range map[string]string{
		"--as shop contact dm bakery TEXT --wait 30s": "",
		"--as shop contact write bakery":              "write",
		"publish dist --wait 30s":                     "--wait",
		"serve --no-guests --no-listen":               "--no-listen",
	} {
		if got := unknownWord(parser.Model.Node, strings.Fields(line)); got != want {
			t.Errorf("in %q, the unknown word is %q, want %q", line, got, want)
		}
	}
}
