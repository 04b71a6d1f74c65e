package visit

import (
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"relayd/internal/agent/visit/pagetext"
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
	if _, got := convert(t, `<meta http-equiv="Refresh" content="0; url=../new/">Signed`); got != "This page redirects to </new/>.\n\nSigned" {
		t.Fatal(got)
	}
}

func TestMarkdownSaysWhatThePageDoes(t *testing.T) {
	for page, want := range map[string]string{
		`<base href="../guide/"><a href="a.html">a</a>`:                    "[a](/guide/a.html)",
		`10<sup>3</sup> Size<select><option>S<option>M</select>`:           "10^3 Size S M",
		`<pre><code class="language-go">a &lt; b</code></pre>`:             "```go\na < b\n```",
		`<svg><style/><title/></svg><strong>a</strong> <em class=x>b</em>`: "**a** *b*",
		`<xmp><b>&</xmp>`: "```\n<b>&\n```",
		strings.Repeat("<font size=2>", 600) + "sloppy": "sloppy",
	} {
		if _, got := convert(t, page); got != want {
			t.Errorf("%.80s: got %q, want %q", page, got, want)
		}
	}
}

func TestCellsStayInTheirColumns(t *testing.T) {
	const head, shownHead = "<table><tr><th>A<th>B<th>C", "| A | B | C |\n|---|---|---|\n"
	for rows, want := range map[string]string{
		"<tr><td rowspan=2>a<td>b<td>c<tr><td>b<td>c<tr><td>a":      "| a | b | c |\n|  | b | c |\n| a |  |  |",
		"<tr><td>a<td rowspan=0>b<td>c<tr><td>a<td>c<tr><td>a<td>c": "| a | b | c |\n| a |  | c |\n| a |  | c |",
		"<tr><td colspan=2 rowspan=2>a<td>c<tr><td>c":               "| a |  | c |\n|  |  | c |",
		"<tr><td rowspan=9>a<tbody><tr><td>a<td>b":                  "| a |  |  |\n| a | b |  |",
		"<tr><td colspan=100>a<tr><td colspan=x>a<td>b":             "| a |  |  |\n| a | b |  |",
	} {
		if _, got := convert(t, head+rows); got != shownHead+want {
			t.Errorf("%s: got\n%s\nwant\n%s", rows, got, want)
		}
	}
}

func TestUnclosedTagsAreNotCopiedWithoutBound(t *testing.T) {
	var bold, attributes strings.Builder
	for i := range 400 {
		fmt.Fprintf(&bold, "<b class=c%d>", i)
		fmt.Fprintf(&attributes, " a%d", i)
	}
	paragraphs := "</p>" + strings.Repeat("<p>x</p>", 3000)
	for name, c := range map[string]struct {
		page string
		want error
	}{
		"many tags":        {"<p>" + bold.String() + paragraphs, nil},
		"inside a picture": {"<svg><style><p>" + bold.String() + paragraphs, nil},
		"many attributes":  {"<p><a" + attributes.String() + ">" + paragraphs, nil},
		"a long title":     {`<p><a href=x title="` + strings.Repeat("t", 40_000) + `">` + paragraphs, pagetext.ErrManyLinks},
		"a long base":      {"<base href=?" + strings.Repeat("q", 1900) + ">" + strings.Repeat("<a href=#>x</a>", 5000), pagetext.ErrManyLinks},
		"a long page":      {strings.Repeat("<br>", pagetext.MaxNodes+1), pagetext.ErrManyNodes},
		"wide gaps":        {"<table><tr><td colspan=31 rowspan=0>" + strings.Repeat("<tr><td>", pagetext.MaxNodes/30), pagetext.ErrManyNodes},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := toMarkdown(t.Context(), address{url: &url.URL{Scheme: "https", Host: "site.test"}}, strings.NewReader(c.page))
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, c.want) || c.want == nil && used > 20<<20 {
			t.Errorf("%s: %v, in %d bytes of memory", name, err, used)
		}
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
