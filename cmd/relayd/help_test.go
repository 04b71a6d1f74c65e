package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/shlex"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
)

var elided = strings.NewReplacer(
	"z6Mk…", wiretest.Key("example").DID().ZKey(),
	"12D3KooW…", "12D3KooWFHWNt7FsohNY6EhAkjNyrnDLRgfd48UxtMEJW9ewXcfK",
)

// exampleArgs returns the arguments of each run of relayd in a line of shell.
func exampleArgs(t *testing.T, example string) (runs [][]string) {
	words, err := shlex.Split(elided.Replace(example))
	testkit.Must(t, err)
	for i, word := range words {
		if word == "relayd" {
			args := words[i+1:]
			if end := slices.IndexFunc(args, func(w string) bool { return slices.Contains([]string{"|", ">", ">>", "<", "&&"}, w) }); end >= 0 {
				args = args[:end]
			}
			runs = append(runs, args)
		}
	}
	return runs
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	t.Setenv("RELAYD_CONFIG", os.DevNull)
	var help strings.Builder
	fresh := func() *kong.Kong {
		parser, err := newParser(&commandLine{}, &console{Out: &help, Err: &help})
		testkit.Must(t, err)
		parser.Exit = func(int) {}
		return parser
	}
	commands := fresh().Model.Leaves(true)
	if len(commands) == 0 {
		t.Fatal("there are no commands")
	}
	for _, command := range commands {
		help.Reset()
		_, _ = fresh().Parse(append(strings.Fields(command.Path()), "--help")) // It prints, and then misses the arguments.
		if command.Help == "" || !strings.Contains(help.String(), "Example:") {
			t.Errorf("relayd %s --help has no summary or no example:\n%s", command.Path(), &help)
		}
		shown := false
		for _, example := range command.Tag.GetAll("example") {
			for _, args := range exampleArgs(t, example) {
				// Tracing reads the words, and opens none of the files that they name.
				traced, err := kong.Trace(fresh(), args)
				if testkit.Must(t, err); traced.Error != nil {
					t.Errorf("%s: %v", example, traced.Error)
				} else if traced.Selected() != nil {
					// "op" only repeats other commands, with their examples.
					shown = shown || strings.TrimPrefix(traced.Selected().Path(), "op ") == strings.TrimPrefix(command.Path(), "op ")
				}
			}
		}
		if !shown {
			t.Errorf("no example of relayd %s runs it", command.Path())
		}
	}
}
