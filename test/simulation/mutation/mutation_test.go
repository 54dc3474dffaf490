package mutation

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/child"
)

// mutation disables one safeguard by running code at the start of a method.
type mutation struct {
	name string
	// directory is the package's, relative to the module root. method has the form "Type.Method".
	directory, method string
	// code refers to the receiver as $0 and to the parameters as $1, $2 and so on, so it survives their renaming.
	code string
	// violation is the value of the simulation's -violation flag that must be reported.
	violation string
}

var mutations = []mutation{
	{
		name: "intent deduplication", directory: "billing/internal/intents", method: "Syncer.DeduplicateIntents",
		code: "return $2, true, nil", violation: "paid twice",
	},
	{
		name: "stale list detection", directory: "billing/internal/intents", method: "Syncer.loadChargeIntents",
		code: "$3.from = time.Now().Add(time.Hour)", violation: "paid twice",
	},
	{
		name: "checkpoint watermark", directory: "processor", method: "Stream.getWatermarkLocked",
		code: "return $0.last", violation: "checkpoint passed an unfinished event",
	},
	{
		name: "checkpoint ETag condition", directory: "test/memhub", method: "checkpoints.Put",
		code: "if current, err := $0.Get($1, $2); err == nil { $3.Version = current.Version }", violation: "checkpoint moved back",
	},
	{
		name: "intent cancellation before closing", directory: "billing/internal/intents", method: "Syncer.CancelChargeIntents",
		code: "return nil", violation: "paid although closed",
	},
	{
		name: "erasure of PaymentIntents", directory: "billing/internal/intents", method: "Syncer.eraseIntents",
		code: "return nil", violation: "erasure caused a difference",
	},
	{
		name: "external payment hold", directory: "billing/internal/store", method: "Writer.ClaimExternalPayment",
		code: "return billing.Payment{}, nil", violation: "paid by both systems",
	},
	{
		name: "refunds listed before each refund", directory: "billing/internal/intents", method: "Syncer.RecordReversals",
		code: "return $2, nil, nil", violation: "refund repeated",
	},
	{
		name: "customer cap", directory: "billing/internal/store", method: "Writer.writeUnderCap",
		code: "$5 = 0", violation: "paid over a cap",
	},
	{
		name: "growth limit", directory: "billing", method: "HoldSettings.GetMinGrowthBaseline",
		code: "return 0", violation: "hold bypassed",
	},
	{
		name: "previewed terms", directory: "billing/operator", method: "SelectedRow.checkUnchanged",
		code: "return nil", violation: "approved other terms than were previewed",
	},
}

// maxSeeds bounds the search for a violation. The search stops at the first one.
const maxSeeds = "20000"

func TestSimulationDetectsEachDisabledSafeguard(t *testing.T) {
	root, err := child.FindProjectRoot()
	require.NoError(t, err)
	child.DependOn(root)
	binary := filepath.Join(t.TempDir(), "simulation.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", writeOverlay(t, root, mutations), "-o", binary, "..")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // shares the build cache with the other tests that build a binary
	output, err := build.CombinedOutput()
	require.NoError(t, err, "build the simulation with mutations; a mutation's code may be out of date:\n%s", output)

	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), binary,
				"-test.run", "^TestSimulation$", "-seeds", maxSeeds, "-failures", "1", "-violation", m.violation)
			run.Env = append(os.Environ(), mutationVariable+"="+m.name)
			output, err := run.CombinedOutput()
			require.Error(t, err, "none of %s seeds reported %q with %s mutated", maxSeeds, m.violation, m.method)
			report := regexp.MustCompile(`seed \d+: ` + regexp.QuoteMeta(m.violation) + `.*`).Find(output)
			require.NotNil(t, report, "the simulation failed without reporting %q:\n%s", m.violation, output)
			t.Logf("%s", report)
		})
	}
}
