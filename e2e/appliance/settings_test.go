//go:build linux

package appliance_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"relayd/internal/relay/appliance/setup"
	"relayd/internal/testkit"
)

func TestSetupRewritesSettingsThatACutLeftUnfinished(t *testing.T) {
	t.Parallel()
	written := func(before string) string {
		path := filepath.Join(testkit.WriteFiles(t, t.TempDir(), map[string]string{"relayd.toml": before}), "relayd.toml")
		noBoard(t).Run(t, "setup", "--config", path, "--name", "shed")
		return read(t, path)
	}
	template := string(setup.Template)
	cutInAValue, _, _ := strings.Cut(template, "/var/lib")
	for _, left := range []string{"", cutInAValue, template[:600] + "\x00\x00", strings.Repeat("\x00", len(template))} {
		wantIn(t, written(left), "\nlisten = \":8080\"\n", "\nname = \"shed\"\n", "#log_level")
	}
	// An owner may delete the comments at the end.
	shortened, _, _ := strings.Cut(template, "# What the front page")
	wantNotIn(t, written(shortened), "#log_level")
}

// threeFlashes is the pattern of "Failed", however a busy machine stretches it. A
// failed start shows it only three times, which is too few to wait for an exact one.
var threeFlashes = regexp.MustCompile(`(#+\.{1,5}){2}#+\.{6,}`)

func TestAMistakeInTheSettingsShowsFailed(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t, "it watches an LED in real time")
	for name, line := range map[string]string{"key": "relay_name = 1", "syntax": "name = shed", "value": `limits.store = "much"`, "domain": `domain = "a b"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sysfs := fakePi(t, "ACT")
			folder := testkit.WriteFiles(t, t.TempDir(), map[string]string{"relayd.toml": line + "\nsysfs = \"" + sysfs + "\"\n"})
			led := filepath.Join(sysfs, "class/leds/ACT")
			green := watchFile(t, filepath.Join(led, "brightness"))
			service := testkit.CLI{Env: []string{"NOTIFY_SOCKET=" + filepath.Join(folder, "notify")}}
			// As systemd does, start it again and again.
			testkit.Eventually(t, "the LED shows the failure", func() bool {
				service.Fail(t, "relayd: ", "serve", "--config", filepath.Join(folder, "relayd.toml"), "--data", folder, "--listen", "127.0.0.1:0")
				return threeFlashes.MatchString(green.record())
			})
			if got := read(t, led, "trigger"); got != "mmc0" {
				t.Errorf("the trigger is %q after the end", got)
			}
		})
	}
}

func TestStatusSaysThatTheSupplyIsNotChecked(t *testing.T) {
	t.Parallel()
	sysfs := testkit.WriteFiles(t, t.TempDir(), map[string]string{"firmware/devicetree/base/model": "Raspberry Pi 3 Model B\x00"})
	r := testkit.CLI{Env: []string{"RELAYD_SYSFS=" + sysfs}}.StartRelay(t, "--trust-clock")
	wantIn(t, r.Run(t, "status"), "no sensor for the supply")
}
