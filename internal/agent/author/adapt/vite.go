package adapt

import (
	"slices"
	"strings"

	"github.com/tdewolff/parse/v2/js"
)

// Vite's loader of split code has this shape, whatever a minifier names:
//
//	assetsURL = function(dep) { return "/base/" + dep }
//	deps.map((dep) => { dep = assetsURL(dep); … "Unable to preload CSS for" … })
//
// A minifier may put the first function in the place of its call. An app can
// have a function just like it, so it is found only by way of the message.
const loaderMessage = "Unable to preload CSS for"

// maxLoaders bounds the searches in one script, each of which may read all of it.
// A bundle has one loader, or a few if it holds other bundles.
const maxLoaders = 16

// maxLoaderWords is how far before its message a loader is sure to be looked
// for. A loader has under a thousand words.
const maxLoaderWords = 1 << 15

// viteLoader moves the base that Vite's loader puts before a file's name.
func (f *file) viteLoader(code string) (edits []edit) {
	if !strings.Contains(code, loaderMessage) {
		return nil
	}
	var seen []word
	searches := 0
	for w := range words(code) {
		if len(seen) == 2*maxLoaderWords {
			seen = slices.Delete(seen, 0, maxLoaderWords)
		}
		seen = append(seen, w[0])
		if !w[0].isText() || !strings.HasPrefix(w[0].value(), loaderMessage) {
			continue
		}
		if searches++; searches > maxLoaders {
			break
		}
		base, found := loaderBase(seen)
		if t, local := f.locate(base.value(), ""); found && local && !t.portable && (f.sandboxed() || f.mustMove(t)) &&
			strings.HasSuffix(base.text[:len(base.text)-1], "/") {
			edits = append(edits, edit{base.start + 1, base.start + len(base.text) - 1, f.rooted(t)})
		}
	}
	// Two messages may lead to one base.
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	return slices.Compact(edits)
}

// loaderBase finds the base, given a script up to the loader's message.
func loaderBase(script []word) (word, bool) {
	call := lastInScope(script, func(rest []word) bool { return startsWith(rest, ".", "map", "(") && staysOpen(rest[2:]) })
	if call < 0 {
		return word{}, false
	}
	callback := script[call+3:]
	param := slices.IndexFunc(callback, func(w word) bool { return js.IsIdentifier(w.kind) })
	for i := param + 1; param >= 0 && i+2 < len(callback); i++ {
		dep := callback[param].text
		if !startsWith(callback[i:], dep, "=") {
			continue
		}
		value := callback[i+2:]
		if name := value[0]; js.IsIdentifier(name.kind) && startsWith(value[1:], "(", dep) {
			definition := lastInScope(script[:call], func(rest []word) bool {
				return startsWith(rest, name.text, "=") || startsWith(rest, "function", name.text)
			})
			if definition < 0 {
				break
			}
			value = script[definition+2:]
		}
		return addedPrefix(value)
	}
	return word{}, false
}

// addedPrefix returns the string in a function that starts by adding to one.
func addedPrefix(function []word) (word, bool) {
	for i, w := range function {
		if w.isString() {
			return w, startsWith(function[i+1:], "+")
		}
		if !js.IsIdentifier(w.kind) && !slices.Contains([]string{"function", "(", ")", "=>", "{", "return"}, w.text) {
			break
		}
	}
	return word{}, false
}

// lastInScope returns the last place that matches and is not within brackets
// that have closed by the script's end, or -1.
func lastInScope(script []word, matches func(rest []word) bool) int {
	closed := 0
	for i, w := range slices.Backward(script) {
		switch w.kind {
		case js.CloseBraceToken, js.CloseParenToken:
			closed++
		case js.OpenBraceToken, js.OpenParenToken:
			closed = max(0, closed-1)
		}
		if closed == 0 && matches(script[i:]) {
			return i
		}
	}
	return -1
}

// staysOpen reports whether the parenthesis that starts a script is never closed.
func staysOpen(script []word) bool {
	depth := 0
	for _, w := range script {
		if depth += parenthesis(w); depth == 0 {
			return false
		}
	}
	return true
}

func startsWith(script []word, texts ...string) bool {
	return len(script) >= len(texts) && slices.EqualFunc(script[:len(texts)], texts, func(w word, text string) bool { return w.text == text })
}
