package main

import "github.com/alecthomas/kong"

// addExamples puts each command's `example` tags in its --help.
func addExamples(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(v kong.Visitable, next kong.Next) error {
		if node, ok := v.(*kong.Node); ok && node.Tag != nil && node.Tag.Has("example") {
			if node.Detail != "" {
				node.Detail += "\n\n"
			}
			node.Detail += "Example:\n"
			for _, example := range node.Tag.GetAll("example") {
				node.Detail += "\n  " + example
			}
		}
		return next(nil)
	})
}

// helpWithDefault adds a flag's default, which kong shows only in the place of
// a placeholder.
func helpWithDefault(value *kong.Value) string {
	help := kong.DefaultHelpValueFormatter(value)
	if value.Default != "" && value.Flag != nil && value.Flag.PlaceHolder != "" {
		help += " Default: " + value.Default
	}
	return help
}
