package relay_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts gives each transcript the folder $STOPPED of a relay that hosts a
// site of $DID.
func TestScripts(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish(t, author, 1_790_000_000, "page").Want(t, http.StatusOK)
	r.Stop(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			stopped := filepath.Join(env.WorkDir, "stopped")
			env.Vars = append(env.Vars, "RELAYD_CONFIG="+os.DevNull, "HOME="+env.WorkDir, "TZ=UTC", "STOPPED="+stopped,
				"DID="+author.DID().String(), "ZKEY="+author.DID().ZKey(), "OTHER="+other.DID().String(), "ESC=\x1b")
			env.Setenv("PATH", filepath.Dir(r.Cmd.Path))
			return os.CopyFS(stopped, os.DirFS(r.Data))
		},
	})
}
