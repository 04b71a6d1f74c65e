package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// A shell leaves "~" alone in --home=~/ids, and nothing at all expands it in the
// settings file, a service's variables or an MCP client's arguments. So relayd
// expands every path itself, here.

// isPath reports whether a flag or argument names a file on this machine. A flag
// says so by its placeholder, and an argument by its name. The tag `notpath`
// exempts a path within a site.
func isPath(value *kong.Value) bool {
	word := value.Name
	if value.Flag != nil {
		word = value.Flag.PlaceHolder
	}
	named := slices.Contains([]string{"path", "file", "files", "dir", "folder", "program"}, strings.ToLower(word))
	return (named || value.Tag.Type == "path") && !value.Tag.Has("notpath")
}

// DecodePathAsTyped replaces kong's mapper for `type:"path"`, which would expand
// "~" by rules of its own.
func DecodePathAsTyped(ctx *kong.DecodeContext, target reflect.Value) error {
	registry := kong.NewRegistry().RegisterDefaults()
	registry.RegisterName("path", registry.ForType(reflect.TypeFor[string]()))
	return registry.ForValue(target).Decode(ctx, target)
}

// ExpandPaths expands each flag and argument that is a path. Call it once they all
// have their values. note prints a line for the user.
func ExpandPaths(ctx *kong.Context, note func(format string, args ...any)) error {
	var values []*kong.Value
	for _, flag := range ctx.Flags() {
		values = append(values, flag.Value)
	}
	if command := ctx.Selected(); command != nil {
		values = append(values, command.Positional...)
	}
	for _, value := range values {
		if !isPath(value) {
			continue
		}
		for _, target := range stringsIn(value.Target) {
			path, err := resolvePath(note, target.String())
			// `type:"path"` is for a path that is kept or compared, and so must be absolute.
			if err == nil && path != "" && value.Tag.Type == "path" {
				path, err = filepath.Abs(path)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", value.ShortSummary(), err)
			}
			target.SetString(path)
		}
	}
	return nil
}

// stringsIn returns the strings of a field that is a string, or a pointer to or slice of them.
func stringsIn(field reflect.Value) (found []reflect.Value) {
	switch field = reflect.Indirect(field); field.Kind() {
	case reflect.String:
		found = append(found, field)
	case reflect.Slice:
		for i := range field.Len() {
			found = append(found, stringsIn(field.Index(i))...)
		}
	}
	return found
}

// resolvePath is [ExpandPath], except that it keeps using what an earlier version
// stored in a folder that is really named "~": that may be a user's only key.
func resolvePath(note func(string, ...any), typed string) (string, error) {
	path, err := ExpandPath(typed)
	if err != nil || path == typed {
		return path, err
	}
	_, literalErr := os.Lstat(typed)
	if _, err := os.Lstat(path); literalErr != nil || !errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	literal, err := filepath.Abs(typed)
	note("Using %s, since %s does not exist. Move it there, so that it is found from every folder.", literal, path)
	return literal, err
}

// ExpandPath replaces a leading ~, ~user, $HOME or ${HOME} as a shell does. It
// also drops the carriage return that a file of variables saved on Windows leaves.
func ExpandPath(typed string) (string, error) {
	path := strings.TrimRight(typed, "\r\n")
	first, rest, _ := strings.Cut(filepath.ToSlash(path), "/")
	switch name, tilde := strings.CutPrefix(first, "~"); {
	case first == "~" || first == "$HOME" || first == "${HOME}":
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest), nil
		}
		me, err := user.Current()
		if err != nil || me.HomeDir == "" {
			return "", fmt.Errorf("%s is in the home folder, and HOME is not set; give the whole path", path)
		}
		return filepath.Join(me.HomeDir, rest), nil
	case tilde:
		if other, err := user.Lookup(name); err == nil {
			return filepath.Join(other.HomeDir, rest), nil
		}
	}
	return path, nil
}
