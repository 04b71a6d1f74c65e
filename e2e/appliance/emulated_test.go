//go:build linux

package appliance_test

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"testing"

	"relayd/internal/testkit"
)

func TestArm64PublishesAndServes(t *testing.T) {
	t.Parallel()
	qemu := testkit.Need(t, "qemu-aarch64-static", "qemu-aarch64")
	binary := testkit.BinaryFor(t, "arm64", "GOARCH=arm64")
	wantStatic(t, binary, elf.EM_AARCH64)
	publishAndServe(t, qemu, binary)
}

func wantStatic(t *testing.T, binary string, machine elf.Machine) {
	t.Helper()
	file, err := elf.Open(binary)
	testkit.Must(t, err)
	defer file.Close()
	linked := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC })
	if file.Machine != machine || linked {
		t.Fatalf("%s is for %s; linked dynamically: %t", binary, file.Machine, linked)
	}
}

// publishAndServe uses argv as both the relay and the author's command.
func publishAndServe(t *testing.T, argv ...string) {
	t.Helper()
	operator, user := noBoard(t), testkit.NewUser(t)
	operator.Argv, user.Argv = argv, argv
	r := operator.StartRelay(t)
	publishStarter(t, user, r.URL, filepath.Join(t.TempDir(), "site"))
	wantIn(t, r.Run(t, "admin", "check"), "Sites: 1. Cards: 1. Faults: 0.")
	r.Stop(t)
}
