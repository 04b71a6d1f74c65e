package testkit

import (
	"testing"

	"github.com/prometheus/procfs"
)

// Usage is what a process holds and has spent, as Linux reports it.
type Usage struct {
	// Resident counts mapped files too. Anonymous is the part that the kernel
	// cannot drop, which is what runs a machine out of memory.
	Resident, Anonymous uint64
	Descriptors         int
	// WrittenBytes is what the process has dirtied in files on a disk.
	WrittenBytes uint64
	CPUSeconds   float64
}

// TryUsage reads the usage of a running process.
func (p *Process) TryUsage() (u Usage, err error) {
	proc, err := procfs.NewProc(p.Cmd.Process.Pid)
	if err != nil {
		return u, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return u, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return u, err
	}
	io, err := proc.IO()
	if err != nil {
		return u, err
	}
	u = Usage{Resident: status.VmRSS, Anonymous: status.RssAnon, WrittenBytes: io.WriteBytes, CPUSeconds: stat.CPUTime()}
	u.Descriptors, err = proc.FileDescriptorsLen()
	return u, err
}

// Usage is [Process.TryUsage] for a test, which it skips where there is no /proc.
func (p *Process) Usage(t testing.TB) Usage {
	t.Helper()
	if _, err := procfs.Self(); err != nil {
		Missing(t, "/proc")
	}
	u, err := p.TryUsage()
	Must(t, err)
	return u
}

// MiB is a count of bytes in mebibytes.
func MiB[T ~int | ~int64 | ~uint64 | ~float64](bytes T) float64 { return float64(bytes) / (1 << 20) }
