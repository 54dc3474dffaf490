package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set for a release with -ldflags "-X github.com/ehbilling/ehbilling/internal/cli.version=v1.2.3".
var version string

// getBuildVersion falls back on the version that Go stamps from the module or the checkout.
func getBuildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  ehbilling version",
		Args:    cobra.NoArgs,
		Run:     func(*cobra.Command, []string) { a.printf("ehbilling %s", getBuildVersion()) },
	}
}
