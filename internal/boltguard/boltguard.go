// Package boltguard tells a damaged bbolt file from every other failure, so that
// nobody is advised to replace a file that is whole.
package boltguard

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged means that the file is not what was written. Code under [Run] may
// panic with an error that wraps it.
var ErrDamaged = errors.New("the database is damaged")

// Run calls f, and turns a panic into an error. bbolt panics at a damaged page,
// and a file that was cut short causes a memory fault: both give [ErrDamaged].
// Any other panic is a bug in the caller, and its error carries the stack.
func Run(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		_, isFault := cause.(interface{ Addr() uintptr })
		switch said, _ := cause.(error); {
		case cause == nil:
		case errors.Is(said, ErrDamaged):
			err = said
		case isFault || panickedInBolt():
			err = fmt.Errorf("%w (%v)", ErrDamaged, cause)
		default:
			err = fmt.Errorf("this is a bug in relayd, so please report it: panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

// panickedInBolt reports whether bbolt is nearer than relayd to the place of the
// panic that is being recovered. Frames of other packages are passed over.
func panickedInBolt() bool {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for belowPanic, more := false, true; more; {
		var frame runtime.Frame
		switch frame, more = frames.Next(); {
		case !belowPanic:
			belowPanic = frame.Function == "runtime.gopanic"
		case strings.HasPrefix(frame.Function, "go.etcd.io/bbolt"):
			return true
		case strings.HasPrefix(frame.Function, "relayd/"), strings.HasPrefix(frame.Function, "main."):
			return false
		}
	}
	return false
}

// OpenError sorts an error of bbolt's Open. What the system refused, such as for
// want of permission, memory or a lock, is returned as it is. The rest is bbolt's
// verdict on the file's content, and wraps [ErrDamaged].
func OpenError(err error) error {
	_, ofFile := errors.AsType[*fs.PathError](err)
	_, ofSystem := errors.AsType[syscall.Errno](err)
	if err == nil || ofFile || ofSystem || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	return fmt.Errorf("%w (%w)", ErrDamaged, err)
}
