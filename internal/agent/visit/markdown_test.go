package visit

import (
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/wire/did"
)

var someDID = did.KeyFromSeed([32]byte{7}).DID()

func convert(t *testing.T, page string) (title, markdown string) {
	t.Helper()
	a, err := parseAddress(someDID.String()+"/docs/", "https://gateway.test")
	testkit.Must(t, err)
	title, markdown, err = toMarkdown(t.Context(), a, strings.NewReader(page))
	testkit.Must(t, err)
	return title, markdown
}

func TestMarkdown(t *testing.T) {
	title, got := convert(t, `<title> Caf&eacute;
		menu </title><style>p{}</style><h1>Menu</h1><script>secret()</script><template>row</template>
		<p><a href="../a b.html#x">in</a> <a href="/card/x">gateway</a> <a href="https://other.test/">out</a>
		<img alt="dot" src="data:image/png;base64,AAAA"><svg><title>icon</title></svg></p>
		<noscript><p>No <b>scripts</b></p></noscript>
		<table><tr><td>Tea</td><td>Price</td></tr><tr><td>Green</td><td>3</td></tr></table>`)
	const want = "# Menu\n\n[in](/a%20b.html#x) [gateway](https://gateway.test/card/x) [out](https://other.test/) \n\n" +
		"No **scripts**\n\n| Tea | Price |\n|---|---|\n| Green | 3 |"
	if title != "Café menu" || got != want {
		t.Fatalf("got %q and\n%q, want\n%q", title, got, want)
	}
	if _, got := convert(t, `<meta http-equiv="Refresh" content="0; url=../new/">`); got != "This page has moved to </new/>." {
		t.Fatal(got)
	}
}

func TestMarkdownGrowsNoFasterThanItsPage(t *testing.T) {
	const n = 2000
	for name, page := range map[string]string{
		"quotes":  strings.Repeat("<blockquote>", 400) + strings.Repeat("<p>line</p>", n),
		"lists":   strings.Repeat("<ul><li>", 200) + strings.Repeat("<p>line</p>", n),
		"spans":   `<table><tr><td colspan=99999 rowspan=99999>line`,
		"ragged":  "<table><tr>" + strings.Repeat("<td>line", n) + strings.Repeat("<tr><td>line", n),
		"padding": "<table><tr><td>" + strings.Repeat("line ", n) + strings.Repeat("<tr><td>line", n),
		"ticks":   "<pre>" + strings.Repeat("line`", n),
		"bold":    strings.Repeat("<b><i>", 200) + strings.Repeat("line<br>", n),
		"links":   strings.Repeat("<a href=x>line</a> ", n),
		"flat":    strings.Repeat("<p>line</p>\n", n),
		"items":   "<ol>" + strings.Repeat("<li>line</li>\n", n),
		"spanrun": strings.Repeat("<span>line *</span>", n),
	} {
		_, got := convert(t, page)
		if len(got) > 10*len(page) || !strings.Contains(got, "line") {
			t.Errorf("%s: %d bytes became %d", name, len(page), len(got))
		}
	}
}

func TestUnclosedBracketsNeedNoLookAhead(t *testing.T) {
	const n = 100_000
	if _, got := convert(t, strings.Repeat("[", n)); got != strings.Repeat(`\[`, n) {
		t.Fatalf("got %.20q, %d bytes", got, len(got))
	}
}

func TestTextAroundHiddenPartsIsJoinedInLinearSpace(t *testing.T) {
	const n = 20_000
	page := strings.Repeat("script<!--a-->, <script>b</script>", n)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, got := convert(t, page)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; got+" " != strings.Repeat("script, ", n) || used > 200*uint64(len(page)) {
		t.Fatalf("got %.20q, in %d bytes of memory", got, used)
	}
}

func TestPagesAreWholeAndJoinToTheText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.StringOfN(rapid.RuneFrom([]rune("a é語😀\n")), 1, 8, -1).Draw(t, "unit")
		text := strings.Repeat(unit, rapid.IntRange(0, 30_000).Draw(t, "times"))
		pages := paginate(text)
		for _, page := range pages {
			if len(page) > PageBytes || !utf8.ValidString(page) || page == "" && text != "" {
				t.Fatalf("a page of %d bytes", len(page))
			}
		}
		if strings.Join(pages, "") != text {
			t.Fatal("text was lost")
		}
	})
}

func FuzzPageText(f *testing.F) {
	f.Add("text/html", []byte(`<title>t</title><table><tr><td colspan=9><ul><li><a href="../x">a</a><pre>b</table>`))
	f.Add("text/html; charset=shift_jis", []byte("<meta http-equiv=refresh content='0;url=/x'>\x82\xa0"))
	f.Add("", []byte("\xff\xfea\x00\r\x00\n\x00"))
	a, err := parseAddress(someDID.String(), "https://gateway.test")
	testkit.Must(f, err)
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		title, text, err := download{address: a, contentType: contentType, body: body}.text(t.Context())
		if err == nil && (!utf8.ValidString(title) || !utf8.ValidString(text) || strings.Join(paginate(text), "") != text) {
			t.Fatalf("got %q and %q", title, text)
		}
	})
}
