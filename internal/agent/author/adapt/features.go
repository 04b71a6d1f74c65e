package adapt

import "strings"

// A featureFinder reports what a script cannot do on a gateway.
type featureFinder struct {
	*file
	where locator
	// depth counts the open parentheses.
	depth int
	// evals are those whose parentheses are still open.
	evals []openEval
	// closed is the eval whose parentheses the previous word closed. Only the
	// next word tells a call from the definition of a method.
	closed *openEval
}

type openEval struct{ start, depth int }

func (f *featureFinder) see(w *window) {
	name := w[0].text
	if name == "{" {
		f.closed = nil
	}
	f.finish()
	f.depth += parenthesis(w[0])
	switch last := len(f.evals) - 1; {
	case w.after("WebAssembly", ".") && (strings.HasPrefix(name, "instantiate") || strings.HasPrefix(name, "compile") || name == "Module"):
		f.needOrigin(f.where(w[0].start), "WebAssembly will be blocked", "give the site an origin, or use a JavaScript build of the code")
	case w.after("serviceWorker", ".") && name == "register" && f.sandboxed():
		f.report(f.where(w[0].start), Blocked, "a service worker will be blocked", "turn off the theme's offline mode")
	case comparesPath(w):
		f.reportPathUse(f.where(w[0].start), "a script")
	case name == "(" && w.after("eval") && w[2].text != "." && w[2].text != "?.":
		f.evals = append(f.evals, openEval{w[0].start, f.depth})
	case last >= 0 && f.depth < f.evals[last].depth:
		f.closed, f.evals = new(f.evals[last]), f.evals[:last]
	}
}

// finish reports the last closed eval(…), which is a call unless a "{" followed
// it. Call it at the script's end too.
func (f *featureFinder) finish() {
	if f.closed != nil {
		f.refusedByPolicy(f.where(f.closed.start), "eval will be blocked", "use a build of the code that is made for a Content-Security-Policy")
		f.closed = nil
	}
}
