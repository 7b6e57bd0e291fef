# The tests of C libraries: their workloads, and `make test-libc`, which runs them on other versions of glibc.
HABITS := $(addprefix $(BUILD)/tests/workloads/libc_habits-,static stripped musl 32)
workloads: $(HABITS)

%/planted_glibc %/libc_habits-static: WORKLOAD_FLAGS := -static
%/libc_habits-stripped: WORKLOAD_FLAGS := -static -s
%/libc_habits-32: WORKLOAD_FLAGS := -static -m32
$(HABITS): tests/workloads/libc_habits.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(if $(filter %-musl,$@),musl-gcc,$(CC)) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

$(BUILD)/tests/unit/libc_test: | $(SAMPLES) $(FIXTURES)/go

# tests/libc/fetch says where each version comes from. Those of the second list need micromamba.
GLIBCS ?= 2.31 2.41
CONDA_GLIBCS := 2.17 2.28 2.34 2.39
LIBC_TESTS := $(patsubst %,$(BUILD)/tests/live/%_test,libc lockwait deadlock report counts)

.PHONY: test-libc test-libc-full
test-libc:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(LIBC_TESTS)
	@$(AS_OWNER) env WORKLOAD_BASE_FLAGS='$(WORKLOAD_BASE_FLAGS)' CC='$(CC)' tests/libc/build $(BUILD) $(GLIBCS)
	@tests/libc/run $(BUILD) $(GLIBCS)

test-libc-full:
	@$(MAKE) --no-print-directory test-libc GLIBCS='$(GLIBCS) $(CONDA_GLIBCS)'
