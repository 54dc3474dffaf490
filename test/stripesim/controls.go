package stripesim

import (
	"cmp"
	"fmt"
	"maps"
	"time"
)

// Pay simulates the customer paying an open intent on session with a valid card.
func (a *Account) Pay(intentID string) error {
	return a.updateIntent(intentID, func(in *intent) error {
		if !in.isOpen() {
			return newStatusError(in)
		}
		a.attemptPayment(in, a.lookUpMethod(a.sim.newID("pm_ok")), time.Now())
		return nil
	})
}

// Cancel cancels an open intent, as a user would in the Dashboard.
func (a *Account) Cancel(intentID string) error {
	return a.updateIntent(intentID, func(in *intent) error {
		if !in.isOpen() {
			return newStatusError(in)
		}
		a.applyCancel(in, "requested_by_customer")
		return nil
	})
}

// SettleDebits completes every pending bank debit.
func (a *Account) SettleDebits() {
	a.sim.withLock(func() {
		for _, ch := range a.charges.all {
			a.settleCharge(ch)
		}
	})
}

// Seed inserts an intent without an API request or a webhook, and returns its id. Created defaults to now,
// Currency to usd and Status to [Succeeded].
func (a *Account) Seed(seed Intent) (id string) {
	created := cmp.Or(seed.Created, time.Now())
	metadata := map[string]string{}
	maps.Copy(metadata, seed.Metadata)
	if seed.Charge != "" {
		metadata[chargeKey] = seed.Charge
	}
	a.sim.withLock(func() {
		webhook := a.webhook
		a.webhook = Webhook{}
		in := a.addIntent(created, seed.Customer, seed.Amount, cmp.Or(seed.Currency, "usd"), metadata)
		switch seed.Status {
		case "", Succeeded:
			a.attemptPayment(in, a.lookUpMethod("pm_ok_seeded"), created)
		case Processing:
			a.attemptPayment(in, a.lookUpMethod("pm_bank_seeded"), created)
		case Canceled:
			a.applyCancel(in, seed.CancellationReason)
		default:
			in.Status = seed.Status
		}
		a.webhook, id = webhook, in.ID
	})
	return id
}

func (a *Account) updateIntent(intentID string, apply func(*intent) error) error {
	a.sim.mu.Lock()
	defer a.sim.mu.Unlock()
	in, found := a.intents.byID[intentID]
	if !found {
		return fmt.Errorf("intent %q does not exist", intentID)
	}
	return apply(in)
}

func newStatusError(in *intent) error {
	return fmt.Errorf("intent %s has status %q, which does not allow this operation", in.ID, in.Status)
}
