package runbooks

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/ehbilling/ehbilling/test/stack"
	"github.com/ehbilling/ehbilling/test/stripesim"
)

// BenchmarkAdjustments corrects paid charges, of which six in seven were overcharged. Run it with -benchtime 1x.
func BenchmarkAdjustments(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			env := stack.New(b, stack.Config{Partitions: 2})
			instance, usages := env.StartInstance("a"), stack.NewUsages("b", count)
			env.Publish(usages...)
			env.WaitUntilIdle()
			corrections := make([]stack.Message, count)
			for i, usage := range usages {
				if usage.AmountMinor -= 100; i%7 == 0 {
					usage.AmountMinor += 200
				}
				corrections[i] = usage.Message()
			}
			env.Send(corrections...)
			env.WaitUntilIdle()
			requestCount, startTime := len(env.Stripe.Requests(stripesim.Match{})), time.Now()

			command := exec.CommandContext(b.Context(), env.Binary, "dead-letters", "apply", "--period", stack.Period, "--include-paid", "--yes")
			command.Env = env.Settings.Environ()
			require.NoError(b, command.Start())
			var commandMiB float64
			for peakMiB := readPeakMiB(command.Process.Pid); peakMiB > 0; peakMiB = readPeakMiB(command.Process.Pid) {
				commandMiB = peakMiB
				time.Sleep(10 * time.Millisecond)
			}
			require.NoError(b, command.Wait())
			commandTime := time.Since(startTime)
			env.WaitFor(func(context.Context) error {
				if done := len(env.Stripe.Refunds()) + env.Stripe.PaymentCount() - count; done != count {
					return fmt.Errorf("%d of %d adjustments have moved money", done, count)
				}
				return nil
			})
			b.ReportMetric(time.Since(startTime).Seconds(), "total-s")
			b.ReportMetric(commandTime.Seconds(), "command-s")
			b.ReportMetric(command.ProcessState.UserTime().Seconds()+command.ProcessState.SystemTime().Seconds(), "command-cpu-s")
			b.ReportMetric(commandMiB, "command-MiB")
			b.ReportMetric(readPeakMiB(instance.PID()), "instance-MiB")
			b.ReportMetric(float64(len(env.Stripe.Requests(stripesim.Match{}))-requestCount)/float64(count), "requests/adjustment")
		})
	}
}

// readPeakMiB returns 0 once the process has exited. Its rusage cannot be used, because that starts from the parent's peak.
func readPeakMiB(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus() // the zero value after an error
	return float64(status.VmHWM) / (1 << 20)
}
