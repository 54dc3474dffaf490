# Cases for the alerts of ci/two-sources-values.yaml. Series are in promtool's notation, one
# sample a minute, and PODS stands for the release's labels. A case changes some of the healthy
# series, and `firing` lists every alert that fires at each time. (A bare 0x90 would be hex.)
healthy:
  ehbilling_ready{PODS,consumer_group="hub",pod="a"}: 1x90
  ehbilling_ready{PODS,consumer_group="hub",pod="b"}: 1x90
  ehbilling_ready{PODS,consumer_group="kafka",pod="c"}: 1x90
  ehbilling_dependency_up{PODS,dependency="stripe",pod="a"}: 1x90
  ehbilling_dependency_up{PODS,dependency="stripe",pod="b"}: 1x90
  ehbilling_paused{PODS}: 0+0x90
  ehbilling_ledger_rewound{PODS}: 0+0x90
  ehbilling_repair_pending{PODS}: 0+0x90
  ehbilling_source_incidents{PODS,kind="retention"}: 0+0x90
  ehbilling_lag_seconds{PODS,consumer_group="hub",partition="0"}: 0+0x90
  ehbilling_oldest_unsettled_seconds{PODS}: 0+0x90
  ehbilling_charges_held{PODS,reason_code="paused"}: 0+0x90
  ehbilling_charges{PODS,state="succeeded"}: 0+1000x90
  ehbilling_dead_letters_open{PODS}: 0+0x90
  ehbilling_stripe_requests_total{PODS,result="ok"}: 0+3600x90
  ehbilling_stripe_account_error{PODS}: 0+0x90
  ehbilling_outcomes_total{PODS,state="succeeded"}: 0+1000x90
  ehbilling_outcomes_total{PODS,state="declined"}: 0+150x90
  ehbilling_outcomes_total{PODS,state="failed"}: 0+20x90
  ehbilling_duplicate_instance{PODS,pod="a"}: 0+0x90
  ehbilling_reconcile_differences{PODS}: 0+0x90
  ehbilling_notifications_waiting{PODS}: 0+0x90

cases:
  - name: a busy month end with a rollout, while another release has alerts
    series:
      ehbilling_ready{PODS,consumer_group="hub",pod="a"}: 1x10 0+0x2 stale
      ehbilling_dependency_up{PODS,dependency="stripe",pod="b"}: 1x10 0+0x2 1x77
      ehbilling_lag_seconds{PODS,consumer_group="hub",partition="0"}: 0+60x90
      ehbilling_oldest_unsettled_seconds{PODS}: 45x90
      ehbilling_stripe_requests_total{PODS,result="rate_limited"}: 0+10x90
      ehbilling_notifications_waiting{PODS}: 9x20 0 9x20 0 9x20 0
      ehbilling_ledger_rewound{namespace="billing",job="other-metrics"}: 1x90
      ehbilling_ledger_rewound{namespace="other",job="ehbilling-metrics"}: 1x90
    firing: {14m: [], 40m: [], 90m: []}

  - name: one group's pods are unready and the other's are gone
    series:
      ehbilling_ready{PODS,consumer_group="hub",pod="a"}: 0+0x20 1x20
      ehbilling_ready{PODS,consumer_group="hub",pod="b"}: 0+0x40
      ehbilling_ready{PODS,consumer_group="kafka",pod="c"}: 1x20 stale
    firing:
      4m: []
      6m: ['alertname="EhbillingNoPodReady",consumer_group="hub"']
      30m: ['alertname="EhbillingNoPodReady",consumer_group="kafka"']

  - name: one pod cannot reach Stripe
    series:
      ehbilling_dependency_up{PODS,dependency="stripe",pod="b"}: 0+0x10 1x10
    firing:
      6m: ['alertname="EhbillingDependencyDown",dependency="stripe"']
      12m: []

  - name: a pause holds charges
    series:
      ehbilling_paused{PODS}: 1x90
      ehbilling_charges_held{PODS,reason_code="paused"}: 0+100x90
    firing:
      29m: []
      31m: ['alertname="EhbillingPaused"']

  - name: a restore fires one alert immediately, and a second if the repair takes over an hour
    series:
      ehbilling_ledger_rewound{PODS}: 1x90
      ehbilling_paused{PODS}: 1x90
      ehbilling_repair_pending{PODS}: 1x90
      ehbilling_charges_held{PODS,reason_code="paused"}: 5x90
    firing:
      0m: ['alertname="EhbillingLedgerRewound"']
      59m: ['alertname="EhbillingLedgerRewound"']
      61m: ['alertname="EhbillingLedgerRewound"', 'alertname="EhbillingRepairPending"']

  - name: the backlog is older than half of the retention, then all of it, then the hub is recreated
    series:
      ehbilling_lag_seconds{PODS,consumer_group="hub",partition="0"}: 42600+60x20 0+0x20
      ehbilling_source_incidents{PODS,kind="retention"}: 0+0x20 1x20
      ehbilling_source_incidents{PODS,kind="recreated"}: 0+0x30 1x10
    firing:
      15m: []
      17m: ['alertname="EhbillingBacklogNearRetention",consumer_group="hub"']
      21m: ['alertname="EhbillingEventsLost",kind="retention"']
      31m: ['alertname="EhbillingEventsLost",kind="retention"', 'alertname="EhbillingEventsLost",kind="recreated"']

  - name: a charge is stuck
    series:
      ehbilling_oldest_unsettled_seconds{PODS}: 0+60x90
    firing:
      60m: []
      67m: ['alertname="EhbillingChargeUnsettled"']

  - name: a producer sends wrong amounts, which two pods report
    series:
      ehbilling_charges_held{PODS,reason_code="over_growth_limit"}: 3x20
      ehbilling_charges_held{PODS,reason_code="over_growth_limit",pod="b"}: 3x20
      ehbilling_charges_held{PODS,reason_code="future_period"}: 0x20
      ehbilling_dead_letters_open{PODS}: 1x20
    firing:
      14m: []
      16m: ['alertname="EhbillingChargesHeld",reason_code="over_growth_limit"', 'alertname="EhbillingDeadLettersOpen"']

  - name: the Stripe account is restricted
    series:
      ehbilling_stripe_account_error{PODS}: 1x10
      ehbilling_paused{PODS}: 1x10
    firing:
      0m: ['alertname="EhbillingStripeAccountError"']

  - name: many charges fail, and later most are declined
    series:
      ehbilling_outcomes_total{PODS,state="failed"}: 0+400x20 8000x70
      ehbilling_outcomes_total{PODS,state="declined"}: 0+0x40 0+3000x49
    firing:
      10m: ['alertname="EhbillingFailureSpike"']
      38m: []
      60m: ['alertname="EhbillingDeclineSpike"']

  - name: a few retries are declined or fail while nothing else is billed
    series:
      ehbilling_outcomes_total{PODS,state="succeeded"}: 5x90
      ehbilling_outcomes_total{PODS,state="declined"}: 0+2x90
      ehbilling_outcomes_total{PODS,state="failed"}: 0+1x90
    firing: {30m: []}

  - name: Stripe limits one request in ten
    series:
      ehbilling_stripe_requests_total{PODS,result="rate_limited"}: 0+400x90
    firing:
      14m: []
      20m: ['alertname="EhbillingStripeRateLimited"']

  - name: an old consumer is still charging, with a pod's INSTANCE_ID
    series:
      ehbilling_duplicate_instance{PODS,pod="a"}: 1x20
      ehbilling_reconcile_differences{PODS}: 2x20
    firing:
      1m: []
      3m: ['alertname="EhbillingDuplicateInstance",pod="a"']
      16m: ['alertname="EhbillingDuplicateInstance",pod="a"', 'alertname="EhbillingReconcileDifferences"']

  - name: the notification receiver is down
    series:
      ehbilling_notifications_waiting{PODS}: 1+10x90
    firing:
      29m: []
      31m: ['alertname="EhbillingNotificationsWaiting"']

  - name: a refund has failed while other adjustments are in progress
    series:
      ehbilling_adjustments_unfinished{PODS,reason_code="adjusting"}: 5x30
      ehbilling_adjustments_unfinished{PODS,reason_code="refund_failed"}: 1x30
    firing:
      14m: []
      16m: ['alertname="EhbillingAdjustmentsStopped",reason_code="refund_failed"']
