package pagetext_test

import (
	"os/exec"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

const (
	code    = "if warm:\n\n    bake(2)\n```"
	article = "# Rye\n\n```python\n" + code + "\n\n| Loaf | Grams |\n|---|---|\n| Rye | 500 |\n"
)

func TestRealGeneratorsPagesReadAsTheirSource(t *testing.T) {
	testkit.SkipIfShort(t, "it runs site generators")
	hugo := func(highlight string) map[string]string {
		return map[string]string{
			"content/_index.md": article + "\n- [x] Knead\n", "layouts/index.html": "{{.Content}}",
			"config.toml": "[markup.highlight]\nlineNos = true\n" + highlight,
		}
	}
	for name, c := range map[string]struct {
		command string
		files   map[string]string
		also    string
	}{
		"Hugo, numbers in a table":   {"hugo -d out", hugo("lineNumbersInTable = true"), "- [x] Knead"},
		"Hugo, numbers in each line": {"hugo -d out", hugo("lineNumbersInTable = false"), "- [x] Knead"},
		"Hugo, with classes":         {"hugo -d out", hugo("lineNumbersInTable = false\nnoClasses = false"), "- [x] Knead"},
		"MkDocs": {"mkdocs build -d out", map[string]string{
			"docs/index.md": article,
			"mkdocs.yml":    "site_name: Bakery\nmarkdown_extensions: [{codehilite: {linenums: true}}, {toc: {permalink: true}}]",
		}, "# Rye\n"},
		"Sphinx": {"sphinx-build . out", map[string]string{
			"conf.py": "",
			"index.rst": "Rye\n===\n\n.. code-block:: python\n   :linenos:\n\n   if warm:\n\n       bake(2)\n\n" +
				"==== =====\nLoaf Grams\n==== =====\nRye  500\n==== =====\n\na. Knead\nb. Bake\n",
		}, "- (b) Bake"},
	} {
		t.Run(name, func(t *testing.T) {
			words, dir := strings.Fields(c.command), testkit.WriteFiles(t, t.TempDir(), c.files)
			build := exec.CommandContext(t.Context(), testkit.Need(t, words[0]), words[1:]...)
			build.Dir = dir
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			got, err := convert(t, string(testkit.ReadFile(t, dir, "out/index.html")))
			testkit.Must(t, err)
			for _, want := range []string{"\n" + code, "| Loaf | Grams |\n|---|---|\n| Rye | 500 |", c.also} {
				if !strings.Contains(got, want) {
					t.Errorf("%q is missing from:\n%s", want, got)
				}
			}
		})
	}
}
