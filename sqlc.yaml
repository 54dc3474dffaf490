version: "2"
sql:
  - engine: postgresql
    schema: billing/ledger/migrations
    queries: billing/ledger/queries
    gen:
      go:
        package: db
        out: billing/ledger/internal/db
        sql_package: pgx/v5
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        omit_sqlc_version: true
        # Released columns keep their names, because older instances run against the schema during a rollout.
        rename:
          baseline: BaselineChargeID
          letter_id: DeadLetterID
          mark: Watermark
          named_method_id: PaymentMethodID
          repairs_wanted: RepairsRequested
          retries: RetryCount
          rewound: RollbackDetected
          whole_at: LastVerifiedAt
          whole_server: LastVerifiedServerStart
        overrides:
          - { db_type: timestamptz, go_type: time.Time }
          - { db_type: timestamptz, nullable: true, go_type: { import: time, type: Time, pointer: true } }
          - { db_type: pg_catalog.timestamptz, go_type: time.Time }
          - { db_type: uuid, go_type: string }
