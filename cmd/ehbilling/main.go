// Ehbilling reads billing events from Event Hubs, Kafka or RabbitMQ and charges
// each one through Stripe exactly once.
package main

import (
	"context"
	"os"

	"github.com/ehbilling/ehbilling/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}
