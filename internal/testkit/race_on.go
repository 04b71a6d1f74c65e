//go:build race

package testkit

const builtWithRace = true
