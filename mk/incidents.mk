# `make incidents`: INCIDENTS=GLOB picks some. docs/testing.md has the variables that keep captures and score them again.
INCIDENT_DIR := $(BUILD)/tests/incidents
INCIDENT_SRC := $(filter-out %/main.c %_test.c,$(wildcard tests/incidents/*.c))
INCIDENT_PROGRAMS := $(patsubst tests/incidents/programs/%.c,$(INCIDENT_DIR)/%,$(wildcard tests/incidents/programs/*.c))
# The few that `make test` runs.
INCIDENT_TEST := $(INCIDENT_DIR)/subset_test

.PHONY: incidents incident-programs

incidents:
	@scripts/install-packages.sh build incidents
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) incident-programs
	@set -f; $(INCIDENT_DIR)/incidents $(INCIDENTS)

incident-programs: all $(INCIDENT_DIR)/incidents

$(INCIDENT_PROGRAMS): $(INCIDENT_DIR)/%: tests/incidents/programs/%.c $(wildcard tests/incidents/programs/*.h) \
		tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -g -o $@ $<

incident-programs: $(INCIDENT_DIR)/ledger $(INCIDENT_DIR)/ranking

$(INCIDENT_DIR)/ledger: tests/incidents/programs/ledger.rs
	@mkdir -p $(@D)
	$(RUSTC) --edition 2021 -D warnings -O -g -o $@ $<

$(INCIDENT_DIR)/ranking: tests/incidents/programs/ranking.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(WORKLOAD_BASE_FLAGS) -g -o $@ $<

$(INCIDENT_DIR)/incidents: $(BUILD)/obj/tests/incidents/main.o
$(INCIDENT_TEST): $(BUILD)/obj/tests/incidents/subset_test.o
$(INCIDENT_DIR)/incidents $(INCIDENT_TEST): $(call objects,$(INCIDENT_SRC)) $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a \
		| $(INCIDENT_PROGRAMS)
	$(CC) $(CFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(CLI_LIBS) -lcmocka -ljansson
