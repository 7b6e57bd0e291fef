# Live tests and their workloads. Another mk file adds a special workload with a rule and `workloads: PATH`,
# or changes one with target-specific WORKLOAD_FLAGS and WORKLOAD_LIBS.
LIVE_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/live/*_test.c))
LIVE_SUPPORT := $(filter-out %_test.c,$(wildcard tests/live/*.c))

# cmocka hands every test a state, which live tests have no use for.
$(BUILD)/obj/tests/live/%_test.o: BASE_FLAGS += -Wno-unused-parameter

$(BUILD)/tests/liblive.a: $(call objects,$(LIVE_SUPPORT))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/tests/live/%: $(BUILD)/obj/tests/live/%.o $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(CLI_LIBS) -lcmocka -ljansson

WORKLOAD_DIR := $(BUILD)/tests/workloads
WORKLOADS := $(patsubst tests/workloads/%,$(WORKLOAD_DIR)/%,$(basename $(wildcard tests/workloads/*.c tests/workloads/*.cc)))
WORKLOAD_BASE_FLAGS := -O2 -g -fomit-frame-pointer -D_GNU_SOURCE -I. -pthread -Wall -Wextra -Werror

$(WORKLOAD_DIR)/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

$(WORKLOAD_DIR)/%: tests/workloads/%.cc $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

.PHONY: workloads live-tests
workloads: $(WORKLOADS)
live-tests: all workloads $(LIVE_TESTS)

# The same program on other C libraries and allocators.
CHURN := tests/workloads/churn.c tests/workloads/churn.h tests/workloads/workload.h
CHURN_VARIANTS := $(addprefix $(WORKLOAD_DIR)/churn-,musl jemalloc static)
workloads: $(CHURN_VARIANTS)
$(WORKLOAD_DIR)/churn-musl: CHURN_CC = musl-gcc
$(WORKLOAD_DIR)/churn-jemalloc: WORKLOAD_LIBS = -l:libjemalloc.so.2
$(WORKLOAD_DIR)/churn-static: WORKLOAD_LIBS = -static
$(CHURN_VARIANTS): $(CHURN)
	@mkdir -p $(@D)
	$(or $(CHURN_CC),$(CC)) $(WORKLOAD_BASE_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

# The compiler must leave every call as it is written.
$(WORKLOAD_DIR)/every_call: WORKLOAD_FLAGS = -fno-builtin -Wno-use-after-free
