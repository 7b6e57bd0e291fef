# The workloads of the reports' live tests that need more than the usual build.
$(WORKLOAD_DIR)/lock_kinds: WORKLOAD_FLAGS = -Wno-missing-field-initializers

workloads: $(WORKLOAD_DIR)/lock_kinds-static
$(WORKLOAD_DIR)/lock_kinds-static: tests/workloads/lock_kinds.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -Wno-missing-field-initializers -static -o $@ $<
