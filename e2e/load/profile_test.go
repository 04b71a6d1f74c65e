//go:build linux

package load_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"relayd/internal/testkit"
)

var profiles = flag.String("profiles", "", "a folder for a CPU profile of the relay under each serving benchmark")

// profile runs one more round against a relay, and saves its CPU profile.
func (c contender) profile(b *testing.B) {
	if *profiles == "" || c.data == "" {
		return
	}
	operator := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(c.data, "admin.sock"))
	}}}
	var saving errgroup.Group
	saving.Go(func() error {
		resp, err := operator.Get(fmt.Sprintf("http://relay/debug/pprof/profile?seconds=%d", *seconds))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		profile, err := io.ReadAll(resp.Body)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(*profiles, strings.ReplaceAll(b.Name(), "/", "-")+"-"+c.name+".prof"), profile, 0o644)
	})
	c.rate(b, *seconds)
	testkit.Must(b, saving.Wait())
}
