// Package settings gives the flags of a kong command line their values from the
// environment and from a TOML file, and expands the paths among them.
//
// A setting is a flag with a `key` tag. If a flag with `key:"gateway.serve"` is not
// given, its value comes from RELAYD_GATEWAY_SERVE, or else from that key of the
// file. Start at [Parse].
package settings

import (
	"strings"

	"github.com/alecthomas/kong"
)

// Flags maps each key to the flags that it sets.
func Flags(app *kong.Application) map[string][]*kong.Flag {
	flags := map[string][]*kong.Flag{}
	_ = kong.Visit(app, func(v kong.Visitable, next kong.Next) error { // The visitor makes no error.
		if flag, ok := v.(*kong.Flag); ok && flag.Tag.Has("key") {
			key := flag.Tag.Get("key")
			flags[key] = append(flags[key], flag)
		}
		return next(nil)
	})
	return flags
}

// Variable is the name of the environment variable for a key.
func Variable(key string) string {
	return "RELAYD_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// NameVariables is a kong.PostBuild hook that makes each setting read its variable.
func NameVariables(parser *kong.Kong) error {
	for key, flags := range Flags(parser.Model) {
		for _, flag := range flags {
			flag.Envs = []string{Variable(key)}
			flag.Tag.Envs = flag.Envs
		}
	}
	return nil
}
