{{/*
The alerts, as a list that prometheusrule.yaml completes. PODS is replaced with this release's
label matchers. Every pod reports the same ledger metrics, so they are aggregated with max, not sum.
*/}}
{{- define "ehbilling.alerts" -}}
{{- $rule := .Values.prometheusRule -}}
{{- range include "ehbilling.groups" . | fromJsonArray }}
{{- if .replicas }}
- alert: EhbillingNoPodReady
  expr: absent(ehbilling_ready{PODS,consumer_group="{{ .id }}"} == 1)
  for: 5m
  labels: {severity: critical, consumer_group: {{ quote .id }} }
  runbook: outage
  summary: No pod of group {{ .id }} is ready, so its events are not being processed.
  description: Each pod's /readyz reports the reason. If the pods do not start, read their logs.
{{- end }}
{{- end }}
- alert: EhbillingDependencyDown
  expr: min by (dependency) (ehbilling_dependency_up{PODS}) == 0
  for: 5m
  labels: {severity: critical}
  runbook: outage
  summary: A pod cannot use its dependency "{{ `{{ $labels.dependency }}` }}".
  description: Events stay in the source, and charging resumes automatically after the outage. Run `ehbilling doctor` to find the cause.
- alert: EhbillingLedgerRewound
  expr: max(ehbilling_ledger_rewound{PODS}) == 1
  labels: {severity: critical}
  runbook: restore
  summary: A database rollback was detected, so charging was paused automatically.
  description: A restore or failover may have lost operator actions. Repeat them before you run `ehbilling resume`.
- alert: EhbillingPaused
  expr: max(ehbilling_paused{PODS}) == 1 unless max(ehbilling_ledger_rewound{PODS}) == 1
  for: 30m
  labels: {severity: warning}
  runbook: takeover
  summary: Charging is paused.
  description: New charges are held until `ehbilling resume --yes`.
- alert: EhbillingRepairPending
  expr: max(ehbilling_repair_pending{PODS}) == 1
  for: 1h
  labels: {severity: warning}
  runbook: restore
  summary: The ledger is still being repaired from Stripe, and charges of periods that it has not reached are waiting.
  description: See `ehbilling status` for the repair's progress. FIRST_PERIOD limits how far back it reads.
- alert: EhbillingEventsLost
  expr: max by (kind) (ehbilling_source_incidents{PODS}) > 0
  labels: {severity: critical}
  runbook: lost-events
  summary: Events may have been lost before they were read ({{ `{{ $labels.kind }}` }}).
  description: Have the producer send the period again. Events that were already charged are skipped as duplicates.
- alert: EhbillingBacklogNearRetention
  expr: max by (consumer_group) (ehbilling_lag_seconds{PODS}) > {{ div (include "ehbilling.milliseconds" $rule.retention) 2000 }}
  for: 5m
  labels: {severity: critical}
  runbook: lost-events
  summary: Group {{ `{{ $labels.consumer_group }}` }} is behind by more than half of the source's retention.
  description: The source drops an event after {{ $rule.retention }}. Raise its retention now, then find the cause of the lag.
- alert: EhbillingChargeUnsettled
  expr: max(ehbilling_oldest_unsettled_seconds{PODS}) > {{ div (include "ehbilling.milliseconds" $rule.unsettledAfter) 1000 }}
  for: 5m
  labels: {severity: warning}
  runbook: outage
  summary: A charge has had no outcome for more than {{ $rule.unsettledAfter }}.
  description: List the pending and prepared charges. `ehbilling explain` shows why a charge is not progressing.
- alert: EhbillingChargesHeld
  expr: max by (reason_code) (ehbilling_charges_held{PODS,reason_code!="paused"}) > 0
  for: 15m
  labels: {severity: warning}
  runbook: wrong-amounts
  summary: Charges are held for operator review; the reason_code label says why.
  description: See `ehbilling charges list --state held`, then approve, release, correct or cancel them.
- alert: EhbillingDeadLettersOpen
  expr: max(ehbilling_dead_letters_open{PODS}) > 0
  for: 15m
  labels: {severity: warning}
  runbook: wrong-amounts
  summary: Some events could not be billed.
  description: See `ehbilling dead-letters list` for the reason of each.
- alert: EhbillingStripeRateLimited
  expr: >-
    sum(rate(ehbilling_stripe_requests_total{PODS,result="rate_limited"}[5m]))
    / sum(rate(ehbilling_stripe_requests_total{PODS}[5m])) > 0.02
  for: 15m
  labels: {severity: warning}
  runbook: month-end
  summary: Stripe rejects more than 2% of requests with status 429.
  description: Charges are retried, but other clients of the Stripe account may see errors. Lower STRIPE_RATE.
- alert: EhbillingStripeAccountError
  expr: max(ehbilling_stripe_account_error{PODS}) == 1
  labels: {severity: critical}
  runbook: outage
  summary: Stripe rejected 50 customers in a row with the same error, so charging was paused automatically.
  description: Run `ehbilling status` to see the error. Fix it at Stripe, then run `ehbilling resume --yes`.
{{- $attempts := `sum(increase(ehbilling_outcomes_total{PODS,state=~"succeeded|processing|requires_action|declined|failed"}[15m]))` }}
- alert: EhbillingFailureSpike
  expr: (sum(increase(ehbilling_outcomes_total{PODS,state="failed"}[15m])) >= 20) / {{ $attempts }} > 0.1
  for: 2m
  labels: {severity: warning}
  runbook: declined-cards
  summary: More than 10% of the charges of the last 15 minutes failed.
  description: See `ehbilling charges list --state failed` for the reasons.
- alert: EhbillingDeclineSpike
  expr: (sum(increase(ehbilling_outcomes_total{PODS,state=~"declined|requires_action"}[15m])) >= 50) / {{ $attempts }} > 0.5
  for: 2m
  labels: {severity: warning}
  runbook: declined-cards
  summary: More than half of the charges of the last 15 minutes were declined or need authentication.
  description: See `ehbilling charges list --state declined,requires_action` for the reasons.
- alert: EhbillingDuplicateInstance
  expr: max by (pod) (ehbilling_duplicate_instance{PODS}) == 1
  for: 2m
  labels: {severity: critical}
  runbook: charged-twice
  summary: Another process uses the INSTANCE_ID of pod {{ `{{ $labels.pod }}` }}.
  description: The two processes preempt each other's partition leases. Stop the process that is not part of this release.
- alert: EhbillingReconcileDifferences
  expr: max(ehbilling_reconcile_differences{PODS}) > 0
  for: 15m
  labels: {severity: critical}
  runbook: charged-twice
  summary: The ledger and Stripe disagree about recent payments.
  description: See `ehbilling reconcile` for each difference. Another system may still be billing.
- alert: EhbillingAdjustmentsStopped
  expr: max by (reason_code) (ehbilling_adjustments_unfinished{PODS,reason_code!="adjusting"}) > 0
  for: 15m
  labels: {severity: warning}
  runbook: wrong-amounts
  summary: A refund or another adjustment needs an operator.
  description: See `ehbilling status` for the command that lists them.
- alert: EhbillingNotificationsWaiting
  expr: max(ehbilling_notifications_waiting{PODS}) > 0
  for: 30m
  labels: {severity: warning}
  runbook: declined-cards
  summary: Notifications have been pending for 30 minutes.
  description: Check the receiver at NOTIFY_URL. Until it responds, your application is not notified of declines or 3-D Secure requests.
{{- end -}}
