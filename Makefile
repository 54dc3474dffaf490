# Releases are static. Using the same setting for every target lets them share the build cache.
export CGO_ENABLED := 0
export PATH := $(PATH):$(CURDIR)/.cache/conda/bin

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: help build demo dev test test-unit test-live chaos bench lint generate vulncheck dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/ehbilling
	go build -o bin/ ./cmd/ehbilling

demo: ## Bill sample events against local fakes, and show the result
	go run ./test/demo

dev: ## Start the demo and leave it running
	go run ./test/demo -dev

# Most tests are blocked on a server, so -parallel is above the number of cores.
RACE_TEST := CGO_ENABLED=1 go test -race -parallel 8 -timeout 30m
# Each of these runs many instances at once. Beside another package, they time out on two cores.
SERIAL_PACKAGES := $(addprefix github.com/ehbilling/ehbilling/,internal/cli test/e2e test/runbooks)

test: ## Install what the tests need, and run them with the race detector
	scripts/install.sh initdb pgbouncer rabbitmq-server chromium helm kube-apiserver etcd promtool spin
	$(RACE_TEST) $(filter-out $(SERIAL_PACKAGES),$(shell go list ./...))
	$(RACE_TEST) -p 1 -parallel 4 $(SERIAL_PACKAGES)

# These packages' tests need no program other than Go and PostgreSQL, except those that -skip names below.
# ./billing and ./internal/console are left out, because they migrate a database for each of many tests.
UNIT_PACKAGES := $(addprefix ./billing/,event/... importfile ledger money notify operator reconcile selector stripe) ./checkpoint/... ./ownership/... ./shutdown/... \
	./processor ./processor/partition ./processor/eventhubs/amqpfilter ./processor/eventhubs/feed ./processor/kafka \
	./internal/access ./internal/api ./internal/entra ./internal/health ./internal/output ./internal/paylink \
	./internal/report ./internal/retry ./internal/service ./internal/settings ./internal/telemetry ./internal/wait \
	./test/child ./test/memledger ./test/netfault ./test/postgres ./test/simulation ./test/stripesim

test-unit: ## Run the fast tests, which need only PostgreSQL
	scripts/install.sh initdb
	go test -parallel 32 -skip 'Bouncer|Chromium' $(UNIT_PACKAGES)

test-live: ## Run the sandbox checklist against real Stripe; takes LIVE_STRIPE_API_KEY (see docs/test-doubles.md)
	go test -v -count 1 -timeout 0 ./test/live -sandbox

chaos: ## Run the long fault tests
	go test -v -p 1 -tags chaos -timeout 0 -run Chaos ./test/...

bench: ## Compare speed and double charges with a job queue and a fan-out consumer
	go run ./test/bench

lint: .cache/bin/golangci-lint .cache/bin/sqlc .cache/bin/actionlint test/node_modules/.installed-package-lock.json ## Check all code, and that generated code is current
	scripts/install.sh shellcheck
	.cache/bin/golangci-lint run ./...
	cd tools && ../.cache/bin/golangci-lint run ./...
	.cache/bin/sqlc diff
	npm --prefix test run lint
	shellcheck .ci/run scripts/*.sh
	.cache/bin/actionlint .github/workflows/*.yml

generate: .cache/bin/sqlc ## Regenerate the generated code
	.cache/bin/sqlc generate
	go generate ./...

vulncheck: .cache/bin/govulncheck ## Look for known vulnerabilities (needs vuln.go.dev)
	.cache/bin/govulncheck ./...

dist: ## Build archives, the chart and the image in dist/; takes VERSION and PLATFORMS
	GOFLAGS="$$(go env GOFLAGS) -trimpath" scripts/dist.sh dist $(PLATFORMS)

.cache/bin/%: tools/go.mod
	go -C tools build -o ../$@ $$(go -C tools list tool | grep '/$*$$')
	@touch $@

# The tests compare the same copy of the lock file before they run npm ci.
test/node_modules/.installed-package-lock.json: test/package-lock.json
	cmp -s $< $@ || npm --prefix test ci
	cp $< $@
