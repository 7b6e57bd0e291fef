# The family workload again, as the other kinds of program that `record` must hold in their own way.
FAMILY_KINDS := $(addprefix $(BUILD)/tests/workloads/family-,static musl asan asan-static)
workloads: $(FAMILY_KINDS)

$(BUILD)/tests/workloads/family-static: WORKLOAD_FLAGS := -static
$(BUILD)/tests/workloads/family-asan: WORKLOAD_FLAGS := -fsanitize=address
$(BUILD)/tests/workloads/family-asan-static: WORKLOAD_FLAGS := -fsanitize=address -static-libasan -s

$(FAMILY_KINDS): tests/workloads/family.c tests/workloads/family.h
	@mkdir -p $(@D)
	$(if $(filter %-musl,$@),musl-gcc,$(CC)) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<
