package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ehbilling/ehbilling/billing"
	"github.com/ehbilling/ehbilling/internal/output"
	"github.com/ehbilling/ehbilling/internal/report"
	"github.com/ehbilling/ehbilling/internal/settings"
)

func (a *app) newLinkCommand() *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "link ID",
		Short: "Print the payment link of an unpaid charge",
		Long: `Link prints a URL at which the customer can authenticate the payment or use another
card. It is valid for 30 days. Send it only to that customer.

It uses EHBILLING_PUBLIC_URL, or else the value that the instances have.`,
		Example: "  ehbilling charges link chg_49c227eba17c31e91b0dcd59e45f8edb",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.printLink(cmd.Context(), strings.TrimSpace(args[0]), format)
		},
	}
	addObjectOutputFlag(cmd, &format)
	return cmd
}

func (a *app) printLink(ctx context.Context, id string, format output.Format) error {
	if err := a.loadSettings(settings.NeedDatabase | settings.NeedLinks); err != nil {
		return err
	}
	store, err := a.openLedger(ctx)
	if err != nil {
		return err
	}
	controls, err := store.GetControls(ctx)
	if err != nil {
		return wrapDatabaseError(err)
	}
	c, err := report.LoadCharge(ctx, store, id)
	if err != nil {
		return wrapReportError(err)
	}
	publicURL := cmp.Or(a.cfg.Links.PublicURL, controls.FindPublicURL())
	if publicURL == "" {
		return fmt.Errorf("payment links are off: set %sPUBLIC_URL for the instances", settings.Prefix)
	}
	now := time.Now()
	url := controls.LinkKey.NewURL(publicURL, c, now)
	if url == "" {
		return billing.NewNotAllowedError("charge %s has no payment link: state is %q, expected an unpaid state", id, c.State)
	}
	if !c.AwaitsCustomer() {
		a.printNotef("The link accepts no payment at present. %s", report.DescribeState(c.State, c.Reason))
	} else if !c.HasLinkUsesLeft() {
		a.printNotef("The charge's links were used %d times; run `ehbilling charges retry %s` to allow more.", billing.MaxLinkUses, id)
	}
	if format == output.JSON {
		return output.WriteObject(a.stdout, map[string]any{"id": id, "paymentUrl": url, "expiresAt": now.Add(billing.LinkTTL).UTC().Truncate(time.Second)})
	}
	a.printf("%s", url)
	return nil
}
