# The Go programs of the tests, and `make test-go`, which runs tests/live/go_test.c on other versions of Go.
GO ?= go
GO_DIR ?= $(BUILD)/tests/workloads/go
GO_BUILD = GOCACHE=$(abspath $(BUILD))/go-cache GOTOOLCHAIN=local GOFLAGS=-buildvcs=false CC=gcc $(GO) build
GO_FORMS := plain stripped cgo
# For these the standard library is compiled again, so `make test` leaves them out.
GO_RARE_FORMS := pie cgo-pie

GO_FLAGS_stripped := -ldflags='-s -w'
GO_FLAGS_pie := -buildmode=pie -ldflags='-s -w'
GO_FLAGS_cgo-pie := $(GO_FLAGS_pie)

workloads: $(GO_FORMS:%=$(GO_DIR)/%)
$(BUILD)/tests/live/go_test: | $(GO_FORMS:%=$(GO_DIR)/%)

# Builds that run at once would each compile the runtime.
$(GO_DIR)/stripped $(GO_DIR)/cgo: | $(GO_DIR)/plain
$(addprefix $(GO_DIR)/,$(GO_FORMS) $(GO_RARE_FORMS)): $(GO_DIR)/%: $(wildcard tests/workloads/go/*)
	@mkdir -p $(@D)
	cd tests/workloads/go && CGO_ENABLED=$(if $(findstring cgo,$*),1,0) $(GO_BUILD) $(GO_FLAGS_$*) -o $(abspath $@)

# One web service has the faults of `make incidents`, and without them is the server of `make bench`.
GO_SERVICE := $(BUILD)/tests/incidents/go-service
incident-programs bench-programs: $(GO_SERVICE)
$(GO_SERVICE): tests/incidents/programs/service.go
	@mkdir -p $(@D)
	$(GO_BUILD) -ldflags='-s -w' -o $@ $<

# The first and last versions, and each one that has changed a structure that tracerd reads.
GO_VERSIONS ?= 1.18 1.20 1.21 1.23 1.24 1.25 1.26
GO_TOOLS ?= $(BUILD)/conda-go

.PHONY: test-go
test-go:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(BUILD)/tests/live/go_test
	@set -e; for version in $(GO_VERSIONS); do \
		echo "Go $$version"; \
		$(AS_OWNER) $(MAKE) --no-print-directory -s $(GO_TOOLS)/go-$$version/bin/go; \
		$(AS_OWNER) $(MAKE) --no-print-directory -s GO=$(abspath $(GO_TOOLS))/go-$$version/bin/go \
			GO_DIR=$(BUILD)/tests/go-$$version $(addprefix $(BUILD)/tests/go-$$version/,$(GO_FORMS) $(GO_RARE_FORMS)); \
		CI=true TRACERD_TEST_GO=$(abspath $(BUILD))/tests/go-$$version $(BUILD)/tests/live/go_test; \
	done

$(GO_TOOLS)/go-%/bin/go:
	rm -rf $(GO_TOOLS)/go-$*
	$(call conda_install,$(GO_TOOLS)/go-$*,--no-deps go=$*)
