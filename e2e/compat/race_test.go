package compat_test

import "relayd/internal/testkit"

func init() { testkit.RaceDaemons() }
