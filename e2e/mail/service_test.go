package mail_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"relayd/internal/testkit"
)

// systemd itself reads the unit, and says what it would run.
func TestSystemdReadsTheAgentsCommandAsItWasTyped(t *testing.T) {
	t.Parallel()
	analyze := testkit.Need(t, "systemd-analyze")
	shop := newUser(t, testkit.StartRelay(t).URL)
	const command = "printf '%s\\n' \"$HOME ${X}\" ; caf\u00e9\nsecond line"
	unit := shop.run("agent", "install", "--print", "--exec", command, "--notify", "https://ntfy.example/a%20b", "--notify-text")
	path := filepath.Join(testkit.WriteFiles(t, t.TempDir(), map[string]string{"agent.service": unit}), "agent.service")
	verify := exec.CommandContext(t.Context(), analyze, "verify", "--man=no", path)
	verify.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug", "LC_ALL=C.UTF-8")
	out, err := verify.Output()
	testkit.Must(t, err)
	line := regexp.MustCompile(`Command Line: (.*)`).FindSubmatch(out)
	if line == nil {
		t.Fatalf("systemd shows no command:\n%s", out)
	}
	// systemd quotes its dump for a shell, and writes a line break as \n.
	wantText(t, string(line[1]), "--home="+shop.home, "--as=default agent",
		`"--exec=printf '%s\\n' \"\$HOME \${X}\" ; caf`+"\u00e9"+`\nsecond line"`, "https://ntfy.example/a%20b", "--notify-text")
	wantText(t, unit, `ExecStart=":`)
	shop.Fail(t, "is not a URL", "agent", "install", "--print", "--notify", "my-topic")
}
