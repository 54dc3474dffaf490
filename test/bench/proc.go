package main

import (
	"math"
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

const instancesComponent = "instances"

// serverComponents maps a substring of a server's command line to its component name.
var serverComponents = map[string]string{"/postgres -D": "PostgreSQL", "hub/server/main.js": "hub", "azurite": "Azurite", "beam.smp": "RabbitMQ"}

// readCPUSeconds returns the cumulative CPU time of each component of the stack. The map is empty without /proc.
func (t *trial) readCPUSeconds() map[string]float64 {
	processes, _ := procfs.AllProcs()
	self, stats := os.Getpid(), map[int]procfs.ProcStat{}
	components := map[int]string{}
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil {
			continue // The process has exited.
		}
		if stats[stat.PID] = stat; stat.PPID == self {
			components[stat.PID] = identifyServer(process)
		}
	}
	for _, instance := range t.Instances() {
		components[instance.PID()] = instancesComponent
	}
	seconds := map[string]float64{}
	for pid, stat := range stats {
		switch {
		case pid == self:
			seconds["simulator, proxies and harness"] = stat.CPUTime()
		case components[pid] != "":
			ended := procfs.ProcStat{UTime: uint(stat.CUTime), STime: uint(stat.CSTime)} // CPU time of its exited children
			seconds[components[pid]] += stat.CPUTime() + ended.CPUTime()
		case components[stat.PPID] != "":
			seconds[components[stat.PPID]] += stat.CPUTime()
		}
	}
	return seconds
}

func identifyServer(process procfs.Proc) string {
	args, _ := process.CmdLine()
	for substring, component := range serverComponents {
		if strings.Contains(strings.Join(args, " "), substring) {
			return component
		}
	}
	return ""
}

// readPeakMiB returns the peak resident memory of a running process, or NaN if it is unavailable. The value from
// wait(2) is unsuitable, because it is inherited from the parent process.
func readPeakMiB(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return math.NaN()
	}
	status, err := process.NewStatus()
	if err != nil || status.VmHWM == 0 {
		return math.NaN()
	}
	return float64(status.VmHWM) / (1 << 20)
}

func (t *trial) reportPeakMemory() {
	var peak float64
	for _, instance := range t.Instances() {
		if !instance.Exited() {
			peak = max(peak, readPeakMiB(instance.PID()))
		}
	}
	t.report("peak MiB of an instance", peak)
}
