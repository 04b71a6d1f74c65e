package store

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"relayd/internal/testkit"
)

// A 32-bit Pi may give a process only 2 GiB of address space, and the database
// and its compacted copy each take half of that.
func TestCompactingALargeFileIn32Bits(t *testing.T) {
	testkit.NeedLong(t)
	if !is32Bit {
		if runtime.GOARCH != "amd64" {
			t.Skip("only amd64 is sure to run a 32-bit build")
		}
		cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-v", "-run", "^"+t.Name()+"$", ".")
		cmd.Env = append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		testkit.Must(t, err)
		return
	}
	var limit syscall.Rlimit
	testkit.Must(t, syscall.Getrlimit(syscall.RLIMIT_AS, &limit))
	testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: 2 << 30, Max: limit.Max}))
	defer func() { testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_AS, &limit)) }()
	s := open(t, t.TempDir(), NoQuota)
	for i := range 75 {
		testkit.Must(t, pad(s, strconv.Itoa(100+i), 128, 64<<10))
	}
	var compacting sync.WaitGroup
	done := make(chan struct{})
	compacting.Go(func() {
		defer close(done)
		if _, after, err := s.Compact(); err != nil || after < 600<<20 {
			t.Errorf("%d bytes are left: %v", after, err)
		}
	})
	defer compacting.Wait()
	for slowest := time.Duration(0); ; {
		select {
		case <-done:
			t.Logf("the slowest read took %s", slowest)
			return
		case <-time.After(time.Millisecond):
			began := time.Now()
			health(t, s)
			slowest = max(slowest, time.Since(began))
		}
	}
}
