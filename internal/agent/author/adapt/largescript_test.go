package adapt

import (
	"maps"
	"strings"
	"testing"
)

func TestALargeScriptGoesWhereASmallOneDoes(t *testing.T) {
	for _, code := range []string{
		`location.href="/a"`,
		`if(a){window.location="/a"}else window.top.location.href="/b",c()`,
		`a?location.assign("/a"):document.location.replace(b?"/b":"/c");x={location:1,go:()=>window.open("/d","/")}`,
		`a?location.href=b?"/b":"/c":d`,
		"if (a) location.pathname = '/a/' +\n b\nelse location.href = `/b/${c}/${d}`\nlet e, f",
		"x = `${location.href = '/a'} and ${location.href = '/b'}`",
		`f().location.href="/a"; this.location.href="/b"; frame?.location.assign("/c"); job.location="/d"`,
		`const {location} = props; location.assign("/a"); window.location.assign("/b")`,
		`function f(self) { self.location = "/a"; self.open("/b"); top.location = "/c" }`,
	} {
		want := parseDestinations(code)
		if got := destinationsInLargeScript(code); len(want) == 0 || !maps.Equal(got, want) {
			t.Errorf("%s:\ngot  %v\nwant %v", code, got, want)
		}
	}
}

func TestLargeFilesAreAdapted(t *testing.T) {
	padding := strings.Repeat("f(a);", maxParsedBytes/4)
	for name, c := range map[string]struct{ in, want string }{
		"goes.js":    {padding + `location.href="/about/"`, `location.href="ROOT/about/"`},
		"loader.js":  {padding + viteChunks["named"], `return"ROOT/"+e`},
		"index.json": {"[" + strings.Repeat(" ", 5<<20) + `"/about/"]`, `"ROOT/about/"]`},
	} {
		got := adapted("", files{name: strings.Replace(c.in, "BASE", "/", 1)}).Content.Files[name]
		if end := string(got[len(got)-1000:]); !strings.Contains(end, spell(c.want)) {
			t.Errorf("%s lacks %s", name, c.want)
		}
	}
}

func TestDataThatIsTooLargeToAdaptIsReported(t *testing.T) {
	input := inputOf(files{"index.html": me.String(), "a.json": "", "b.svg": "", "c.m3u8": ""})
	for _, name := range []string{"a.json", "b.svg", "c.m3u8"} {
		input.Sizes[name] = MaxFileBytes + 1
	}
	report, err := Views(input, Options{DID: me}, func(Change) error { return nil })
	if err != nil || len(report.Findings) != 3 {
		t.Errorf("found %+v, %v", report.Findings, err)
	}
}
