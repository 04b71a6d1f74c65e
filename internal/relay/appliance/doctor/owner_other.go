//go:build !unix

package doctor

import "relayd/internal/relay/appliance/health"

func ownership(string) health.Check { return health.Check{} }
