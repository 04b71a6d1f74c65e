package pagetext_test

import (
	"errors"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"relayd/internal/agent/visit/pagetext"
	"relayd/internal/testkit"
)

func convert(t *testing.T, page string) (string, error) {
	links := pagetext.Links{Page: &url.URL{Scheme: "https", Host: "site.test"}, Spell: func(ref string) string {
		if strings.HasPrefix(ref, "data:") {
			return ""
		}
		return ref
	}}
	_, markdown, err := pagetext.Markdown(t.Context(), strings.NewReader(page), links)
	return markdown, err
}

// check takes pairs of a page and its Markdown.
func check(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got, err := convert(t, pairs[i])
		if testkit.Must(t, err); got != pairs[i+1] {
			t.Errorf("%s\n got %q\nwant %q", pairs[i], got, pairs[i+1])
		}
	}
}

func TestCodeIsAsAVisitorWouldCopyIt(t *testing.T) {
	const want = "```py\nif warm:\n\n    bake(2)\n```"
	for _, page := range []string{
		// Numbers in a cell beside the code.
		`<figure class="highlight py"><table><tr><td class=gutter><pre><span class=line>1</span><br><span class=line>2</span><br></pre>` +
			`<td class=code><pre><span class=line>if warm:</span><br><span class=line></span><br><span class=line>    bake(2)</span><br></pre></table></figure>`,
		"<div class=highlight-py><table><tr><td><div><pre>1\n2\n3</pre></div>\n<td>\n  <div class=highlight><pre>if warm:\n\n    bake(<span class=mi>2</span>)\n</pre></div>\n</table></div>",
		// A row for each line.
		"<table data-lang=py>\n<tr>\n<td class=blob-num></td>\n<td>if warm:</td></tr><tr><td class=blob-num><td><tr><td class=blob-num><td>    bake(2)</table>",
		`<pre><code class=language-py><table><tr><td class="hljs-ln-line hljs-ln-numbers">1<td>if warm:<tr><td class=hljs-ln-numbers>2<td><tr><td class=hljs-ln-numbers>3<td>    bake(2)</table></code></pre>`,
		// A number at the start of each line.
		"<pre class=chroma><code class=language-py><span class=line><span class=ln>1</span>if warm:\n</span><span class=line><span class=ln>2</span>\n</span><span class=line><span class=ln>3</span>    bake(2)\n</span></code></pre>",
		"<pre><code data-lang=py><span style='user-select: none'>1</span>if warm:\n\n<span class=linenos> 3</span>    bake(<span>2</span>)</code></pre>",
		// An element for each line, and no newline.
		`<pre data-language=py><code><div class=ec-line><div>if warm:</div></div><div class=ec-line></div><div class=ec-line><div>    bake(2)</div></div></code><button>Copy</button></pre>`,
		// Numbers after the block.
		"<div class=language-py><pre><code><span class=line>if warm:</span>\n<span class=line></span>\n<span class=line>    bake(2)</span></code></pre><div class=line-numbers-wrapper><span>1</span><br><span>2</span></div></div>",
	} {
		check(t, page, want)
	}
	check(t,
		`<pre class="line-numbers language-py">42</pre>`, "```py\n42\n```",
		`<pre class=line-numbers>42</pre>`, "```\n42\n```",
		`<table><tr><th>Code<th>Means<tr><td><pre>404</pre><td><pre>a | b</pre></table>`, "| Code | Means |\n|---|---|\n| `404` | `a \\| b` |",
		`<code><span>a</span><span>b</span></code>`, "`ab`",
		`<p style="user-select:none">42</p><div class=no-gutters>7</div>`, "42\n\n7",
	)
}

func TestQuantitiesKeepTheirValue(t *testing.T) {
	check(t,
		`1<sup>1</sup>&frasl;<sub>2</sub> cups`, "1 1/2 cups",
		`1<span class=fraction>1/2</span> cups`, "1 1/2 cups",
		`<span>2</span><span>400 g</span><span>tins</span>`, "2 400 g tins",
		`$4<sup>99</sup>, 5<small>99</small>`, "$4.99, 5 99",
		`2<sup>n+1</sup>, 10<sup>-3</sup>, x<sup>2</sup>y, 1<sup>st</sup>, Rye<sup>®</sup>`, "2^(n+1), 10^-3, x^(2)y, 1st, Rye®",
		`H<sub>2</sub>O, 101<sub>2</sub>, x<sub>i+1</sub>`, `H₂O, 101₂, x\_(i+1)`,
		`<del>$10</del><ins>$8</ins>`, "~~$10~~ $8",
		`<span style="text-decoration: line-through">$10</span> $8`, "~~$10~~ $8",
		`<span>15<span class=sr-only> minutes</span></span> <span aria-hidden=true>mins</span>`, "15 minutes",
		`<span class=a-offscreen>$29.99</span><span aria-hidden=true><span>$</span><span>29</span><span>99</span></span>`, "$29.99",
		`<span role=img aria-label="3 of 5 stars">★★★★★</span>`, "3 of 5 stars",
		`Raised <progress value=30 max=200></progress>`, "Raised 30 of 200",
		`Serves <input type=number value=4><input type=hidden value=token>`, "Serves 4",
		`<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><msup><mn>2</mn><mn>3</mn></msup></mfrac></math>`, "`((a+1)/(2^3))`",
		`<span class=katex-mathml><math><semantics><mn>1</mn><annotation encoding=application/x-tex>\frac12</annotation></semantics></math></span><span aria-hidden=true>21</span>`, "`\\frac12`",
		`<ol reversed><li>bronze<li>silver<li>gold</ol>`, "- (3) bronze\n- (2) silver\n- (1) gold",
		`<ol type=a start=26><li>one<li><p>two</ol><p>-<ol type=I><li value=14>three</ol>`, "- (z) one\n- (aa) two\n\n\\-\n\n- (XIV) three",
	)
}

func TestStatesAreSaid(t *testing.T) {
	check(t,
		`<ul><li><input type=checkbox checked disabled> Knead<li><input type=checkbox disabled> Bake</ul>`, "- [x] Knead\n- [ ] Bake",
		`<select><option>Small loaf<option selected>Large loaf<option disabled>Rye</select>`, "Small loaf / Large loaf (selected) / Rye (disabled)",
		`<button disabled>Order</button><button>Ask</button>`, "Order (disabled) Ask",
		`In stock<span hidden>Sold out</span><p style="display: none">Thank you<p class=d-none>Error<dialog>Sure?</dialog>`, "In stock",
		`<div role=tabpanel hidden>yarn</div><button aria-controls=a>Why?</button><p id=a hidden>Because<p class="hidden md:block">Wide`, "yarn\n\nWhy?\n\nBecause\n\nWide",
		`<body style=display:none><div hidden><h1>Bakery</h1></div>`, "# Bakery",
		`<table><tr><th>A<th>B<th>C<th>D<tr><td><i class="fa fa-check"></i><td><svg><title>No</title></svg><td><img alt=Vegan src=data:x><td><span class="bi bi-x-lg"></span></table>`,
		"| A | B | C | D |\n|---|---|---|---|\n| ✓ | No | Vegan | ✗ |",
		`<a href=/cart aria-label=Basket><svg></svg></a><a href=/x></a>`, "[Basket](/cart)",
		`<video title=Shaping><source src=a.mp4>Your browser is too old.</video>`, "[Video: Shaping](a.mp4)",
		`He said <q>no</q>. <ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>`, "He said “no”. 漢(kan)",
	)
}

func TestWordsStayApartAndWhole(t *testing.T) {
	check(t,
		`<span>Prep</span><span>10 min</span><span>Cook:</span><span>1 h</span>`, "Prep 10 min Cook: 1 h",
		`<a href=a>bread</a><a href=b>rye</a>`, "[bread](a) [rye](b)",
		`<kbd>Ctrl</kbd><kbd>C</kbd>`, "`Ctrl` `C`",
		`Inbox<span class=badge>3</span>`, "Inbox 3",
		`<details><summary>Why</summary>because</details>`, "Why\n\nbecause",
		`<span style=display:block>one</span>two`, "one\n\ntwo",
		`<span class=dropcap>O</span>nce <span>u</span><span>p</span> <mark>20</mark>24 un<b>believ</b>able <a href=x>link</a>s`, "Once up 2024 un**believ**able [link](x)s",
		`<span>os.</span><span>getcwd</span><span>(</span><span>)</span> <span>東</span><span>京</span>`, "os.getcwd() 東京",
		`<h2>Dough<a href=#dough>¶</a></h2>`, "## Dough",
	)
}

func TestTablesThatHoldBlocks(t *testing.T) {
	check(t,
		`<table><tr><th>Loaf<th>Has<tr><td>Rye<td><ul><li>salt<li>seeds</ul></table>`, "| Loaf | Has |\n|---|---|\n| Rye | • salt<br />• seeds |",
		"<table><tr><th>Step<th>Code<tr><td>1<td><pre>a\nb</pre></table>", "Step | Code\n\nStep: 1\n\nCode:\n\n```\na\nb\n```",
		`<table role=presentation><tr><td>2<td>3<tr><td>4<td>5</table>`, "2 | 3\n\n4 | 5",
		`<table><tr><td><h1>Menu</h1><td><table><tr><th>Tea<tr><td>3</table></table>`, "# Menu\n\n| Tea |\n|---|\n| 3 |",
	)
}

// The limits are counted before the converter runs, so a refusal is cheap too.
func TestAMegabyteOfAnyShapeIsConvertedOrRefusedInBoundedMemory(t *testing.T) {
	deepList := strings.Repeat("<ol start=9999999><li>", 8)
	for _, c := range []struct {
		start, unit string
		want        error
	}{
		{deepList + "<pre>x", "\n", pagetext.ErrManyIndents},
		{deepList, "x<br>", pagetext.ErrManyIndents},
		{"<table><tr>" + strings.Repeat("<td>x", 32), "<tr>", pagetext.ErrManyNodes},
		{"<table><tr><th>" + strings.Repeat("name ", 40) + "<tr><td><table></table>", "<tr><td>", pagetext.ErrManyIndents},
		{"<p>" + strings.Repeat("<b><i><s><code>", 3), "<p>xx", pagetext.ErrManyNodes},
		{strings.Repeat("<del>", 400), "a line of a page<br>", nil},
		{"<pre>", "<span class=k>x</span>\n", nil},
	} {
		page := c.start + strings.Repeat(c.unit, 1_000_000/len(c.unit))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := convert(t, page)
		runtime.ReadMemStats(&after)
		if allocated := testkit.MiB(after.TotalAlloc - before.TotalAlloc); !errors.Is(err, c.want) || allocated > 200 {
			t.Errorf("%.40q, %q: %v, with %.f MiB allocated in all", c.start, c.unit, err, allocated)
		}
	}
}

// The rewrites move and remove nodes, so any mix of the tags that they act on
// must still convert.
func TestAnyTagSoupConverts(t *testing.T) {
	tags := strings.Fields(`table tr td th caption pre code span div p a b i s del sup sub ol ul li h1 br hr svg title math mfrac mroot mi
		select option optgroup input button textarea img video source dialog q rt time progress blockquote menu summary body html`)
	attributes := []string{"", "", "", "hidden", "class=gutter", "class=lineno", "class=line", "class=sr-only", "class=fa-check", "aria-hidden=true",
		"role=img aria-label=x", "role=presentation", "colspan=2", "rowspan=0", "type=a reversed", "value=3", "type=checkbox", "href=#a", "src=a",
		"style=display:block", "style=text-decoration:line-through"}
	piece := rapid.OneOf(rapid.SampledFrom([]string{"1", "12", "$4", "/", "word", " ", "\n", "#", "|", "é"}), rapid.Custom(func(t *rapid.T) string {
		tag := rapid.SampledFrom(tags).Draw(t, "tag")
		if rapid.IntRange(0, 3).Draw(t, "end") == 3 {
			return "</" + tag + ">"
		}
		return "<" + tag + " " + rapid.SampledFrom(attributes).Draw(t, "attributes") + ">"
	}))
	testkit.Property(t, func(r *rapid.T) {
		page := strings.Join(rapid.SliceOfN(piece, 20, 60).Draw(r, "page"), "")
		if got, err := convert(t, page); err != nil || !utf8.ValidString(got) {
			r.Fatalf("%s gives %q, %v", page, got, err)
		}
	})
}
