// Package version names this build.
package version

// Version is the release. scripts/release sets it with -ldflags -X.
var Version = "0.1.0"
