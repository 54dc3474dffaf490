version: "2"

run:
  build-tags: [chaos]
  allow-serial-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ehbilling/ehbilling]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - intrange
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G104 # errcheck covers it
        - G115 # flags every integer conversion
        - G304 # commands read the files that their user names
        - G404 # jitter and seeded tests need no secrecy
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Errors may begin with a name, such as Stripe or a setting's.
      checks: [all, -ST1005, -QF1008]

    # The boundaries between packages.
    depguard:
      rules:
        product:
          files: ["!$test", "!${config-path}/test/**"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling/test, desc: test code never enters the binary}
            - {pkg: github.com/stretchr/testify, desc: only tests use it}
        stripe:
          files: ["!$test", "!${config-path}/test/**", "!${config-path}/billing/stripe/**"]
          deny:
            - {pkg: github.com/stripe/stripe-go, desc: only billing/stripe knows Stripe's types}
        sql:
          files: ["!$test", "!${config-path}/test/**", "!${config-path}/billing/ledger/**"]
          deny:
            - {pkg: github.com/jackc/pgx, desc: all SQL lives in billing/ledger}
            - {pkg: github.com/pressly/goose, desc: all SQL lives in billing/ledger}
            - {pkg: database/sql, desc: all SQL lives in billing/ledger}
        billing:
          files: ["${config-path}/billing/**", "!$test"]
          deny:
            - {pkg: github.com/Azure, desc: billing knows no source}
            - {pkg: github.com/twmb/franz-go, desc: billing knows no source}
            - {pkg: github.com/rabbitmq, desc: billing knows no source}
            - {pkg: github.com/ehbilling/ehbilling/processor/, desc: billing knows no source}
            - {pkg: github.com/ehbilling/ehbilling/checkpoint/blobstore, desc: billing knows no source}
            - {pkg: github.com/ehbilling/ehbilling/ownership, desc: billing knows no source}
        billing-types:
          files: ["${config-path}/billing/*.go", "!$test"]
          deny:
            - {pkg: net, desc: package billing does no I/O}
            - {pkg: os, desc: package billing does no I/O}
            - {pkg: github.com/ehbilling/ehbilling/internal, desc: package billing has only types and rules}
        no-money:
          files:
            - "${config-path}/billing/operator/**"
            - "${config-path}/billing/reconcile/**"
            - "${config-path}/billing/internal/**"
            - "${config-path}/internal/report/**"
            - "${config-path}/internal/console/**"
            - "${config-path}/internal/api/**"
            - "${config-path}/internal/paylink/**"
            - "!$test"
          deny:
            - {pkg: github.com/ehbilling/ehbilling/billing/stripe, desc: its client can move money; use the billing.Stripe interface}
            - {pkg: github.com/ehbilling/ehbilling/internal/service, desc: the service imports these packages}
        payment:
          files: ["!$test", "!${config-path}/test/**", "!${config-path}/billing/payment/**", "!${config-path}/internal/service/**"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling/billing/payment, desc: only the service that `run` starts moves money}
        main:
          files: ["${config-path}/cmd/**"]
          allow: [$gostd, github.com/ehbilling/ehbilling/internal/cli]
        cli:
          files: ["!$test", "!${config-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: only internal/cli parses flags}
        processor:
          files: ["${config-path}/processor/**", "!$test"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling/billing, desc: the processor knows nothing of money}
        checkpoint:
          files: ["${config-path}/checkpoint/**", "!$test"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling/billing, desc: checkpoints know nothing of events}
            - {pkg: github.com/ehbilling/ehbilling/processor, desc: checkpoints know nothing of events}
            - {pkg: github.com/ehbilling/ehbilling/ownership, desc: checkpoints know no ownership policy}
        ownership:
          files: ["${config-path}/ownership/**", "!$test"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling/billing, desc: ownership knows nothing of events}
            - {pkg: github.com/ehbilling/ehbilling/processor, desc: ownership knows nothing of events}
        shutdown:
          files: ["${config-path}/shutdown/**", "!$test"]
          deny:
            - {pkg: github.com/ehbilling/ehbilling, desc: shutdown does not know what it stops}

  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      # Tests start programs and contain fake secrets by design.
      - path: (^test/|_test\.go$)
        linters: [gosec, noctx]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
