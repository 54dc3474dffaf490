package e2e

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/rabbitmq"
	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

func TestTakeoverOfAQueueWithoutTimestampsHoldsWhatWasBilled(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	queue := rabbitmq.New(t)
	env := newEnvironment(t, stack.Config{Source: stack.RabbitMQ{Queue: queue}, Settings: longTimeouts})
	seedPayment := func(customer string, age time.Duration) amqp.Publishing {
		env.Stripe.Seed(stripesim.Intent{Customer: customer, Amount: 4900, Created: time.Now().Add(-age)})
		usage := stack.NewUsage(customer, 4900)
		usage.Period = time.Now().UTC().Format("2006-01")
		if customer != "cus_billed" {
			env.ExpectPayment(usage)
		}
		return amqp.Publishing{Body: usage.Message().Body}
	}
	late := seedPayment("cus_after_start", 3*day)
	require.NoError(t, queue.Send(t.Context(), seedPayment("cus_billed", 3*day), seedPayment("cus_previous_period", 28*day)))
	env.StartInstance("a")
	env.WaitForStates(map[string]int{"held": 1, "succeeded": 1})
	require.NoError(t, queue.Send(t.Context(), late))
	env.WaitForStates(map[string]int{"held": 1, "succeeded": 2})
	require.Contains(t, env.RunCommand("charges", "list", "--reason-code", "possible_duplicate"), "acc-billed")
}
