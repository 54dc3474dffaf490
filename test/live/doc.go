// Package live checks the assumptions that the fakes make about Stripe, Event Hubs and Blob Storage.
//
// By default the checks run against the local stack. With the flag -sandbox, which `make test-live` passes, the same
// checks run against the services that the LIVE_ variables name; see docs/test-doubles.md.
//
// A check is a test that starts with newCheck, and uses only Stripe's API and the ehbilling binary:
//
//	func TestDefaultCardIsCharged(t *testing.T) {
//		c := newCheck(t, "a customer's default card can be charged off session")
//		env := c.startEnvironment()
//		env.StartInstance("a")
//		usage := env.sendUsage(c.createCustomer(validCard), 1250)
//		env.waitForState(usage, "succeeded")
//	}
//
// A request or a test payment method that is new to the checks must be added to test/stripesim too.
package live
