package child

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports are allocated below the ephemeral range, so that an outgoing connection cannot take a server's port while the
// server restarts.
const firstPort, portCount = 12000, 20000

var allocatedPorts sync.Map

// FindFreePort returns a loopback port for a program that cannot choose its own.
func FindFreePort() (string, error) {
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		if _, allocated := allocatedPorts.LoadOrStore(port, true); allocated {
			continue
		}
		if listener, err := net.Listen("tcp", FormatLoopbackAddr(port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", errors.New("found no free loopback port")
}

// FormatLoopbackAddr returns 127.0.0.1:port.
func FormatLoopbackAddr(port string) string { return net.JoinHostPort("127.0.0.1", port) }
