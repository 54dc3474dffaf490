package stripesim

import "net/http"

// Faults holds the probability, from 0 to 1, of each random fault per request.
type Faults struct {
	ResetBefore float64 // the connection is reset before the request is executed
	LostReply   float64 // the connection is reset after the request is executed
	ErrorBefore float64 // a 500, stored under the idempotency key; the request is not executed
	ErrorAfter  float64 // a 500, stored under the idempotency key; the request is executed
}

// SetFaults sets the fault probabilities of subsequent requests.
func (s *Sim) SetFaults(faults Faults) {
	s.withLock(func() { s.config.Faults = faults })
}

func (f Faults) selectFault(sample float64) fault {
	switch {
	case sample < f.ResetBefore:
		return newFailureFault(beforeExecution, 0)
	case sample < f.ResetBefore+f.LostReply:
		return newFailureFault(afterExecution, 0)
	case sample < f.ResetBefore+f.LostReply+f.ErrorBefore:
		return newFailureFault(beforeExecution, http.StatusInternalServerError)
	case sample < f.ResetBefore+f.LostReply+f.ErrorBefore+f.ErrorAfter:
		return newFailureFault(afterExecution, http.StatusInternalServerError)
	}
	return fault{}
}

// Outage is a failure of all requests. To simulate requests that hang, use HoldRequest(Match{}).Always().
type Outage int

// The kinds of outage.
const (
	Up          Outage = iota
	Unreachable        // every connection is reset
	Unavailable        // a proxy returns 503
	Broken             // every request returns 500, which is stored under its idempotency key
)

// SetOutage starts an outage, or with [Up] ends it.
func (s *Sim) SetOutage(outage Outage) {
	s.withLock(func() { s.outage = outage })
}

func (o Outage) toFault() fault {
	return newFailureFault(beforeExecution, [...]int{Unavailable: http.StatusServiceUnavailable, Broken: http.StatusInternalServerError}[o])
}
