# `make test` sets up, builds and runs the unit and live tests. TESTS=GLOB picks test programs by name.
TESTS ?= *
TEST_PROGRAMS = $(UNIT_TESTS) $(LIVE_TESTS)

.PHONY: test test-programs demo

# Under sudo only what needs root runs as root, so the checkout stays its owner's.
AS_OWNER := scripts/as-owner.sh
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

test:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) test-programs
	@scripts/run-tests.sh '$(TESTS)' $(TEST_PROGRAMS)

test-programs: live-tests unit-tests

demo:
	@scripts/install-packages.sh build demo
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(WORKLOAD_DIR)/bank
	@scripts/demo.sh $(BUILD)

.PHONY: unit-tests
unit-tests: $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
