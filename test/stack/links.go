package stack

import "github.com/ehbilling/ehbilling/test/child"

// NewLinkSettings returns the settings with which one instance serves payment links on a free loopback port.
func NewLinkSettings() (Settings, error) {
	port, err := child.FindFreePort()
	addr := child.FormatLoopbackAddr(port)
	return Settings{"WEBHOOK_ADDR": addr, "PUBLIC_URL": "http://" + addr, "MERCHANT_NAME": "Example Ltd"}, err
}
