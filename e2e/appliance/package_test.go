//go:build linux

package appliance_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"relayd/internal/testkit"
)

// A debian is a new system in a folder.
type debian struct{ root string }

// bootstrap takes its packages from where this machine takes its own.
func bootstrap(t *testing.T) debian {
	testkit.NeedRoot(t)
	debootstrap := testkit.Need(t, "debootstrap")
	source := strings.Fields(run(t, testkit.Need(t, "apt-get"), "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"))
	if len(source) < 2 {
		testkit.Missing(t, "a Debian source in apt's lists")
	}
	d := debian{filepath.Join(testkit.ShortDir(t), "root")}
	// The first stage only downloads and unpacks. The second runs the packages' scripts.
	run(t, "unshare", "--mount", debootstrap, "--foreign", "--variant=minbase", "--include=systemd,openssh-server", source[0], d.root, source[1])
	// Under Docker it leaves a link in the place of this folder.
	testkit.Must(t, os.Remove(filepath.Join(d.root, "proc")))
	testkit.Must(t, os.Mkdir(filepath.Join(d.root, "proc"), 0o555))
	for _, kind := range []string{"pid", "net", "ipc", "uts", "mnt"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		testkit.Must(t, err)
		if strings.TrimSpace(d.run(t, "readlink", "/proc/1/ns/"+kind)) == ours {
			t.Fatalf("package scripts would share this machine's %s namespace", kind)
		}
	}
	d.run(t, "/debootstrap/debootstrap", "--second-stage")
	return d
}

// argv runs a program in the system, on this machine's network. Its mounts end with it.
func (d debian) argv(args ...string) []string {
	return append([]string{"unshare", "--mount-proc", "--root", d.root, "env", "-u", "RELAYD_CONFIG", "-u", "TMPDIR", "HOME=/root"}, args...)
}

// apart is argv for whatever may run a package's scripts, which must find no
// process, socket or service of this machine.
func (d debian) apart(args ...string) []string {
	return slices.Insert(d.argv(args...), 1, "--pid", "--kill-child", "--net", "--ipc", "--uts")
}

func (d debian) run(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, d.apart(args...)...)
}

func (d debian) has(path string) bool {
	_, err := os.Lstat(filepath.Join(d.root, path))
	return err == nil
}

// serve starts the relay as the unit does, but on a port that needs no capability.
func (d debian) serve(t *testing.T, addr string) *testkit.Process {
	service := testkit.CLI{Argv: d.argv("setpriv", "--reuid=relayd", "--regid=relayd", "--init-groups", "relayd")}
	p := testkit.Start(t, service.Command(t, "serve", "--config", "/etc/relayd/relayd.toml", "--listen", addr, "--publish", "allowlist"))
	p.WaitFor(t, "relay is serving")
	return p
}

// sshOptions make ssh log in to the system's own sshd, which it starts for
// each connection and speaks to over a pipe.
func (d debian) sshOptions(t *testing.T, host string) []string {
	keys := t.TempDir()
	run(t, testkit.Need(t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(keys, "key"))
	testkit.WriteFiles(t, d.root, map[string]string{"root/.ssh/authorized_keys": read(t, keys, "key.pub"), "run/sshd/.keep": ""})
	testkit.WriteFiles(t, keys, map[string]string{"known": host + " " + read(t, d.root, "etc/ssh/ssh_host_ed25519_key.pub")})
	return []string{
		"-F", "none", "-i", filepath.Join(keys, "key"), "-o", "UserKnownHostsFile=" + filepath.Join(keys, "known"), "-o", "BatchMode=yes",
		"-o", "ProxyCommand=" + strings.Join(d.apart("/usr/sbin/sshd", "-i"), " "),
	}
}

func TestPackageLifeCycle(t *testing.T) {
	testkit.NeedLong(t)
	const enabled, settings = "etc/systemd/system/multi-user.target.wants/relayd.service", "etc/relayd/relayd.toml"
	d, addr := bootstrap(t), testkit.FreeAddr(t)
	relayURL, cli := "http://"+addr, testkit.CLI{Argv: d.argv("relayd")}
	run(t, "cp", filepath.Join(release(t, testkit.Root(t), "022", "1.0.0", "amd64"), "relayd_1.0.0_amd64.deb"), filepath.Join(d.root, "first.deb"))

	wantIn(t, d.run(t, "dpkg", "--install", "/first.deb"), "Next: sudo relayd setup")
	for _, path := range []string{enabled, settings, "usr/share/bash-completion/completions/relayd", "usr/share/doc/relayd/pi.md"} {
		if !d.has(path) {
			t.Errorf("/%s is missing", path)
		}
	}
	wantIn(t, d.run(t, "id", "relayd"), "(gpio)")
	d.run(t, "systemd-analyze", "verify", "--recursive-errors=no", "relayd.service")

	// What root does to a stopped relay must leave it usable by the service.
	stdout, _, _ := cli.Try(t, "init", "--relay", relayURL)
	owner := strings.Fields(stdout)[1]
	cli.Run(t, "setup", "--owner", owner, "--name", "shed")
	d.serve(t, addr).Stop(t)
	cli.Run(t, "admin", "allow", owner)
	cli.Run(t, "admin", "compact")
	cli.Fail(t, "not all is well", "doctor", "--listen", addr)
	service := d.serve(t, addr)
	page := relayURL + publishStarter(t, cli, relayURL, "/root/site")
	testkit.Get(t, relayURL+"/_relayd/mcp-b.js").Want(t, http.StatusOK)
	wantIn(t, cli.Run(t, "status"), "shed: healthy", "1.0.0")
	cli.Run(t, "admin", "backup", "/root/relay.tar.gz")
	peerID, configured := info(t, relayURL).PeerID, read(t, d.root, settings)
	servesAsBefore := func() {
		t.Helper()
		service := d.serve(t, addr)
		defer service.Stop(t)
		testkit.Get(t, page).Want(t, http.StatusOK)
		if got := info(t, relayURL).PeerID; got != peerID {
			t.Errorf("the peer ID changed to %s", got)
		}
	}

	deployed := run(t, slices.Concat([]string{"env", "VERSION=1.0.1", filepath.Join(testkit.Root(t), "scripts/deploy"), "root@pi.test"}, d.sshOptions(t, "pi.test"))...)
	wantIn(t, deployed, "(1.0.1) over (1.0.0)")
	if read(t, d.root, settings) != configured || d.has("root/.relayd-deploy.deb") {
		t.Error("the upgrade changed the settings, or left its package behind")
	}
	service.Stop(t)
	servesAsBefore()

	d.run(t, "dpkg", "--remove", "relayd")
	if d.has("usr/bin/relayd") || !d.has(settings) {
		t.Error("removing kept the program, or deleted the settings")
	}
	wantIn(t, d.run(t, "dpkg", "--purge", "relayd"), "are kept")
	if d.has(enabled) || d.has("etc/relayd") {
		t.Error("purging left the unit enabled, or the settings")
	}
	d.run(t, "dpkg", "--install", "/first.deb")
	servesAsBefore()

	// A new card.
	d.run(t, "dpkg", "--purge", "relayd")
	d.run(t, "rm", "-r", "/var/lib/relayd")
	d.run(t, "dpkg", "--install", "/first.deb")
	cli.Run(t, "admin", "restore", "/root/relay.tar.gz")
	servesAsBefore()
}
