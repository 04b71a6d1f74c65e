//go:build linux

package appliance_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

// The script's other steps change users and services, so only this one is run, in a folder.
func TestThePackageWritesMissingOrEmptySettings(t *testing.T) {
	t.Parallel()
	script := read(t, testkit.Root(t), "packaging/postinst")
	from := strings.Index(script, "\nsettings=")
	step := strings.NewReplacer("=/", "=./", " /", " ./").Replace(script[from:from+strings.Index(script[from:], "\nfi\n")] + "\nfi\n")
	const settings, template = "etc/relayd/relayd.toml", "the template"
	for name, c := range map[string]struct {
		files         map[string]string
		want, printed string
	}{
		"missing":          {map[string]string{}, template, ""},
		"empty":            {map[string]string{settings: "", settings + ".new": "the tem"}, template, ""},
		"edited":           {map[string]string{settings: "mine"}, "mine", ""},
		"used while empty": {map[string]string{settings: "", "var/lib/relayd/.relayd/relay/peer.key": "key"}, template, "kept its data in"},
	} {
		c.files["usr/share/relayd/relayd.toml"] = template
		cmd := exec.Command("sh", "-euc", step)
		cmd.Dir = testkit.WriteFiles(t, t.TempDir(), c.files)
		wantIn(t, output(t, cmd), c.printed)
		left, err := os.ReadDir(filepath.Join(cmd.Dir, "etc/relayd"))
		testkit.Must(t, err)
		if got := read(t, cmd.Dir, settings); got != c.want || len(left) != 1 {
			t.Errorf("%s: the settings are %q, in a folder with %v", name, got, left)
		}
	}
}
