// Package stack runs the real ehbilling binary against local servers and emulators. It verifies payments against the
// simulated Stripe's records, not against ehbilling's own ledger.
//
// The methods of Stack return errors, for the demo and the benchmark. Environment wraps a Stack and fails the test
// instead:
//
//	func TestMain(m *testing.M) { child.Main(m) }
//
//	func TestInstanceKilledAfterStripeAcceptsChargesOnce(t *testing.T) {
//		w := stack.New(t, stack.Config{})
//		reply := env.Stripe.HoldReply(stripesim.Match{Op: stripesim.ConfirmIntent})
//		first := env.StartInstance("first")
//		env.Publish(stack.NewUsage("cus_ada", 1250))
//		reply.Wait(t) // Stripe has collected the payment; the ledger has no outcome yet.
//		first.Kill()
//		env.StartInstance("second")
//		env.RequireChargedOnce()
//	}
package stack
