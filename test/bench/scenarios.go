package main

import (
	"context"
	"time"

	"github.com/ehbilling/ehbilling/test/stack"
)

// scenario produces one result table, with a column for each variant.
type scenario struct {
	name, description string
	ratio             ratio
	variants          []variant
}

type variant struct {
	name     string
	workload workload
}

// workload opens the trial's stack and reports metrics, the primary metric first.
type workload func(context.Context, *trial) error

var evenDistribution = variant{"even, 4 partitions", monthEnd{}.run}

var scenarios = []scenario{
	{
		"headline/limit", "three instances at Stripe's default limits, with STRIPE_RATE=72", throughputSpeedup,
		compareWithBaselines(rateLimited{stripeRate: "72", otherInstances: []string{"b", "c"}}.run),
	},
	{"headline/month-end", "a backlog of 40,000, with 1% of charges slow", throughputSpeedup, compareWithBaselines(monthEnd{usesLongWindow: true}.run)},
	{"headline/replay", "200,000 events that are all billed already", throughputSpeedup, compareWithBaselines(runReplay)},
	{"headline/latency", "from event to payment, at 25 events per second", latencySpeedup, compareWithBaselines(runLatency)},
	{"headline/faults", "2% of Stripe's replies are lost, and three outages outlast its idempotency keys", ratio{}, compareWithBaselines(runFaults)},

	{"vary/partitions", "the month end, with other partition distributions", percentOfFirst, []variant{
		evenDistribution,
		{"1 partition", monthEnd{partitions: 1}.run},
		{"32 partitions", monthEnd{partitions: 32}.run},
		{"90% on one", monthEnd{skewed: true}.run},
	}},
	{"vary/rewind", "100,000 events that are all billed already, each for a different charge", throughputSpeedup, compareWithBaselines(runRewind)},
	{"vary/returning", "the month end of customers who paid last month", percentOfFirst, []variant{
		evenDistribution, {"returning", monthEnd{prepare: billLastMonth}.run},
	}},
	{"vary/cap", "the month end under a cap for each customer", percentOfFirst, []variant{
		evenDistribution, {"with a cap", monthEnd{settings: stack.Settings{"CAP_PER_CUSTOMER_PERIOD": "usd:100000"}}.run},
	}},
	{"vary/history", "50 orders of one customer, in sequence", percentOfFirst, []variant{
		{"new customer", newOrderHistoryWorkload(0)}, {"10,000 past payments", newOrderHistoryWorkload(10_000)},
	}},
	{"vary/network", "the month end with 2 ms to PostgreSQL and 20 ms to Blob Storage", percentOfFirst, []variant{
		{"proxies, no delay", monthEnd{prepare: addNetworkLatency(0, 0)}.run},
		{"delayed", monthEnd{prepare: addNetworkLatency(postgresRoundTrip, blobRoundTrip)}.run},
	}},
	{"vary/api", "the month end while 200 clients call the API", percentOfFirst, []variant{evenDistribution, {"200 clients", runMonthEndWithAPIClients}}},
	{"vary/slow-database", "STRIPE_RATE=60, with a long round trip to PostgreSQL", percentOfFirst, []variant{
		{"local", rateLimited{stripeRate: "60"}.run},
		{"50 ms", rateLimited{stripeRate: "60", postgresRoundTrip: 50 * time.Millisecond}.run},
		{"200 ms", rateLimited{stripeRate: "60", postgresRoundTrip: 200 * time.Millisecond}.run},
	}},
	{"vary/sources", "the month end from other brokers", percentOfFirst, []variant{
		evenDistribution, {"Kafka", monthEnd{source: startKafka}.run}, {"RabbitMQ", monthEnd{source: startRabbitMQ}.run},
	}},

	{"pod/backlog", "memory during the month end", ratio{}, []variant{
		{"100,000 events", monthEnd{events: 100_000}.run}, {"1,000,000 events", monthEnd{events: 1_000_000}.run},
	}},
	{"pod/large-events", "768 events of 1 MB on 32 partitions, behind a stalled Stripe", ratio{}, []variant{
		{"alone", newLargeEventsWorkload(0)}, {"after 3,200 small ones", newLargeEventsWorkload(3200)},
	}},
	{"pod/idle", "an idle instance", ratio{}, []variant{{"4 partitions", newIdleWorkload(4)}, {"32 partitions", newIdleWorkload(32)}}},
	{"pod/resume", "resume of one customer's orders, ahead of 100 other customers, with STRIPE_RATE=60", ratio{}, []variant{
		{"no orders", newResumeWorkload(0)}, {"5,000", newResumeWorkload(5000)}, {"20,000", newResumeWorkload(20_000)},
	}},
	{"pod/hand-over", "a rolling update, from SIGTERM to the old instance", ratio{}, []variant{
		{"4 partitions", newRollingUpdateWorkload(4)}, {"1,024 partitions", newRollingUpdateWorkload(1024)},
	}},

	{"ledger/month-end", "the month end on a ledger of the size that -ledger gives", percentOfFirst, []variant{
		{"empty", monthEnd{}.run}, {"large", monthEnd{prepare: useLargeLedger}.run},
	}},
	{"ledger/commands", "commands on a small ledger, and on one of the size that -ledger gives", ratio{}, []variant{
		{"1,000 charges", newCommandsWorkload(useSmallLedger)}, {"large", newCommandsWorkload(useLargeLedger)},
	}},
	{"ledger/lookup", "the API's lookup of one account's charges", ratio{}, []variant{{"1,000 charges", newLookupWorkload(1000)}, {"large", newLookupWorkload(0)}}},
	{"ledger/routes", "other routes of the API and the console", ratio{}, []variant{
		{"1,000 charges", newRoutesWorkload(useSmallLedger)}, {"large", newRoutesWorkload(useLargeLedger)},
	}},
	{"file/check", "ehbilling check on a file", ratio{}, []variant{{"100 events", newCheckWorkload(100)}, {"1,000,000 events", newCheckWorkload(1_000_000)}}},
}
