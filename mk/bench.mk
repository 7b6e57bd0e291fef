# `make bench`: BENCH=GLOB picks parts, and BENCH_SCALE=0.1 makes a trial run.
BENCH_DIR := $(BUILD)/tests/bench
BENCH_SRC := $(filter-out %.bpf.c,$(wildcard tests/bench/*.c))
BENCH_TARGETS := $(patsubst tests/bench/programs/%.c,$(BENCH_DIR)/%,$(wildcard tests/bench/programs/*.c))

.PHONY: bench bench-programs

bench:
	@scripts/install-packages.sh build bench
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) bench-programs
	@set -f; $(BENCH_DIR)/bench $(BENCH)

bench-programs: all $(BENCH_DIR)/bench $(BENCH_DIR)/dwarf_unit.o $(BENCH_TARGETS)

$(BENCH_TARGETS): $(BENCH_DIR)/%: tests/bench/programs/%.c tests/workloads/workload.h $(wildcard tests/bench/programs/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -g -o $@ $<

$(BENCH_DIR)/dwarf_unit.o: tests/bench/programs/dwarf_unit.cc
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 -O2 -g -c -o $@ $<

# The floor sits at the sites that the daemon's own code chooses, through the daemon's own links.
$(BENCH_DIR)/libprobe.a: $(call objects,$(filter daemon/worker/%,$(DAEMON_SRC)))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/obj/tests/bench/%.o: BASE_FLAGS += -Wno-unused-parameter
$(BENCH_DIR)/bench: $(call objects,$(BENCH_SRC)) $(BENCH_DIR)/libprobe.a $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a
	$(CC) $(CFLAGS) -o $@ $^ $(DAEMON_LIBS) -lcmocka -ljansson -lm

$(BUILD)/obj/tests/bench/floor.o $(BUILD)/lint/tests/bench/floor.c.ok: $(BUILD)/gen/floor.skel.h
$(BUILD)/gen/floor.skel.h: tests/bench/floor.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c -o $(@:.skel.h=.bpf.o) $<
	$(BPFTOOL) gen skeleton $(@:.skel.h=.bpf.o) name floor_bpf > $@
