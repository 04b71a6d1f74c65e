package mail_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/wire/card"
)

func TestTheA2ASDKWalksIn(t *testing.T) {
	t.Parallel()
	node := testkit.Need(t, "node")
	if _, err := os.Stat(filepath.Join(testkit.Root(t), "node_modules/@a2a-js/sdk")); err != nil {
		testkit.Missing(t, "the A2A JavaScript SDK (npm ci)")
	}
	shop, addr := newUser(t, testkit.StartRelay(t).URL), testkit.FreeAddr(t)
	shop.run("profile", "set", "--name", "Repairs", "--skill", "Book a repair")
	flags := []string{"--door", addr, "--exec", `grep -q '"unsigned":true' && echo Tuesday at nine`}
	wantFromSDK := func(want ...string) {
		t.Helper()
		for _, version := range []string{"1", "0.3"} {
			out, err := exec.CommandContext(t.Context(), node, "testdata/a2a.mjs", version, "http://"+addr, "When?").CombinedOutput()
			t.Logf("%s: %s", version, out)
			testkit.Must(t, err)
			wantText(t, string(out), want...)
		}
	}
	closed := shop.agent(flags...)
	wantFromSDK("refused:", "takes only signed messages", "--walk-ins")
	closed.Stop(t)
	shop.agent(append(flags, "--walk-ins")...)
	wantFromSDK("reply:", `"text":"Tuesday at nine"`)
	wantText(t, testkit.Get(t, "http://"+addr+card.WellKnownPath).Body, "Book a repair", "supportedInterfaces")
	wantText(t, shop.run("inbox"), "an unknown caller (unsigned)")
}
