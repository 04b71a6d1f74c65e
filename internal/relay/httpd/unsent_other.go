//go:build !linux

package httpd

import "net"

func boundUnsent(net.Conn) {}
