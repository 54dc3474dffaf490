package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
)

func TestEraseNeedsExactlyOneValidSelector(t *testing.T) {
	for args, expected := range map[string]string{
		"erase --yes":                             "exactly one of --customer and --account",
		"erase --customer cus_a --account acc":    "exactly one of --customer and --account",
		"erase --customer= --yes":                 "customer",
		"erase --customer acc-1 --yes":            "use --account",
		"erase cus_a":                             "cus_a",
		"dead-letters purge --yes":                "expected an age such as 90d",
		"dead-letters purge --older-than=-1h":     "expected an age such as 90d",
		"dead-letters purge --older-than 2026-10": "expected an age such as 90d",
	} {
		require.Contains(t, shell{}.requireExit(t, exitUsage, strings.Fields(args)...), expected, args)
	}
}

func TestErasedEventsAreNeitherChargedNorStoredAgain(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	operator, instance := newShell(env), env.StartInstance("a")
	file := eventLine("acc-ada", "cus_ada", 1250) + eventLine("acc-ada", "cus_ada", 1300) + `{"accountId":"acc-ada"}` + "\n" + eventLine("acc-bob", "cus_bob", 700)
	env.ExpectPayment(stack.NewUsage("cus_ada", 1250), stack.NewUsage("cus_bob", 700))
	operator.requireExitWithInput(t, exitOK, file, "send", "-")
	env.RequireChargedOnce()
	chargeID, totals := env.Charges("--account", "acc-ada")[0].ID, operator.requireExit(t, exitOK, "status", "-o", "csv")

	preview := operator.requireExit(t, exitUsage, "erase", "--customer", "cus_ada")
	require.Contains(t, preview, "Would erase cus_ada, acc-ada from 1 charge for 12.50 USD, and 2 dead letters.")
	require.Contains(t, operator.requireExit(t, exitOK, "erase", "--customer", "cus_ada", "--dry-run", "--yes"), chargeID+" (succeeded)")
	require.Contains(t, operator.requireExit(t, exitFailed, "erase", "--customer", "cus_ada", "--yes", "--digest", "0000"), "nothing was changed")
	require.Len(t, env.DeadLetters(), 2)
	digest := regexp.MustCompile(`Digest: (\w+)`).FindStringSubmatch(preview)[1]
	require.Contains(t, operator.requireExit(t, exitOK, "erase", "--customer", "cus_ada", "--yes", "--digest", digest, "--note", "request 114"), "Erased")
	require.Contains(t, operator.requireExit(t, exitOK, "erase", "--customer", "cus_ada", "--yes"), "already erased")

	logOffset := len(instance.Output())
	operator.requireExitWithInput(t, exitOK, file, "send", "-")
	env.RequireChargedOnce()
	operator.requireExit(t, exitOK, "reconcile", "--repair")
	require.Empty(t, env.DeadLetters("--state", "all"))
	require.NotContains(t, instance.Output()[logOffset:], "dead letter")
	require.Equal(t, totals, operator.requireExit(t, exitOK, "status", "-o", "csv"))
	operator.requireExit(t, exitFailed, "explain", "acc-ada")
	explanation := operator.requireExit(t, exitOK, "explain", chargeID, "--stripe")
	require.Regexp(t, `(?s)12.50 USD for account \[erased\].*erased its ids and text. Note: "request 114"`, explanation)
	require.NotRegexp(t, `acc-ada|cus_ada|Stripe agrees`, explanation)
}

func TestPurgeDeletesOnlyOldDiscardedDeadLetters(t *testing.T) {
	t.Parallel()
	env := stack.New(t, stack.Config{Partitions: 1})
	operator := newShell(env)
	env.StartInstance("a")
	env.Send(stack.Message{Body: []byte("old")}, stack.Message{Body: []byte("recent")}, stack.Message{Body: []byte("open")})
	env.WaitUntilIdle()
	require.NoError(t, env.Database.Exec(t.Context(),
		"UPDATE dead_letters SET state = 'discarded' WHERE raw <> 'open'", "UPDATE dead_letters SET last_seen = now() - interval '91 days' WHERE raw <> 'recent'"))

	require.Contains(t, operator.requireExit(t, exitUsage, "dead-letters", "purge", "--older-than", "90d"), "Would purge 1 dead letter.")
	require.Len(t, env.DeadLetters("--state", "all"), 3)
	require.Contains(t, operator.requireExit(t, exitOK, "dead-letters", "purge", "--older-than", "90d", "--yes"), "Purged 1 dead letter.")
	require.Len(t, env.DeadLetters("--state", "discarded"), 1)
	require.Len(t, env.DeadLetters(), 1)
	require.Contains(t, operator.requireExit(t, exitOK, "dead-letters", "purge", "--older-than", "90d", "--yes"), "There is no dead letter to purge")
}
