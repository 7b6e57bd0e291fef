# `make test` installs what is missing, builds, and runs every test program. TESTS=GLOB picks some by name or folder.
# `make test-unprivileged` runs those that need no root.
TESTS ?= *

# The programs that run the real tracerd and tracectl through tests/harness. Unit tests are in unit.mk.
programs_in = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1:%=tests/%/*_test.c)))
SYSTEM_TESTS := $(call programs_in,bpf live formats harness)
UNPRIVILEGED_TESTS := $(call programs_in,formats harness) $(patsubst %,$(BUILD)/tests/bpf/%_test,kernel_types uprobe_stack)

# Under sudo only what needs root runs as root, so the checkout stays its owner's.
AS_OWNER := scripts/as-owner.sh
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: test test-unprivileged test-programs system-tests unprivileged-tests demo

test:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) test-programs
	@scripts/run-tests.sh '$(TESTS)' $(UNIT_TESTS) $(SYSTEM_TESTS) $(INCIDENT_TEST)

test-unprivileged:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) unprivileged-tests
	@$(AS_OWNER) scripts/run-tests.sh '$(TESTS)' $(UNIT_TESTS) $(UNPRIVILEGED_TESTS)

test-programs: system-tests unit-tests
system-tests: all workloads $(SYSTEM_TESTS) $(INCIDENT_TEST)
unprivileged-tests: all unit-tests $(UNPRIVILEGED_TESTS)

demo:
	@scripts/install-packages.sh build demo
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(WORKLOAD_DIR)/bank
	@scripts/demo.sh $(BUILD)

# cmocka hands every test a state, which these have no use for.
$(BUILD)/obj/tests/%_test.o: BASE_FLAGS += -Wno-unused-parameter

$(BUILD)/tests/liblive.a: $(call objects,$(filter-out %_test.c,$(wildcard tests/harness/*.c)))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

SOAK := $(BUILD)/tests/live/soak
$(SYSTEM_TESTS) $(SOAK): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(CLI_LIBS) -lbpf -lcmocka -ljansson

# The types of vmlinux.h as BTF, for the test that compares them with the running kernel's.
$(BUILD)/tests/vmlinux-types.o: vmlinux/vmlinux.h
	@mkdir -p $(@D)
	sed -n 's/^struct \([a-z0-9_]*\) {$$/struct \1 one_\1;/p' $< | $(CLANG) $(BPF_FLAGS) -include $< -x c -c -o $@ -

$(BUILD)/tests/bpf/kernel_types_test: | $(BUILD)/tests/vmlinux-types.o

# The tracectl of release 0.1.0, built from the history. Where that is absent, the tests that need it say so.
# It uses no BPF program, so the skeleton is left out of what its Makefile generates.
RELEASE_COMMIT := bc6360c9798771f6df1518a59229957195fa7444
RELEASE_DIR := $(BUILD)/release

$(RELEASE_DIR)/tracectl:
	+@if git cat-file -e '$(RELEASE_COMMIT)^{commit}' 2>/dev/null; then \
		rm -rf $(@D) && mkdir -p $(@D)/source && git archive $(RELEASE_COMMIT) | tar -x -C $(@D)/source && \
		$(MAKE) --no-print-directory -s -C $(@D)/source BUILD=build CFLAGS=-O0 WARNINGS=-w \
			GENERATED='$$(PROTO_C:.c=.h)' build/tracectl && \
		mv $(@D)/source/build/tracectl $@ && rm -rf $(@D)/source; \
	fi

$(BUILD)/tests/formats/release_test $(BUILD)/tests/live/release_test: | $(RELEASE_DIR)/tracectl

.PHONY: soak
soak:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) all $(SOAK) $(WORKLOAD_DIR)/key_load
	@CI=true $(SOAK)
