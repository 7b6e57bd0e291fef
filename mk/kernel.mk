# The types of vmlinux.h as BTF, for the test that compares them with the running kernel's.
$(BUILD)/tests/vmlinux-types.o: vmlinux/vmlinux.h
	@mkdir -p $(@D)
	sed -n 's/^struct \([a-z0-9_]*\) {$$/struct \1 one_\1;/p' $< | $(CLANG) $(BPF_FLAGS) -include $< -x c -c -o $@ -

workloads: $(BUILD)/tests/vmlinux-types.o
$(BUILD)/tests/live/kernel_test $(BUILD)/tests/live/skipped_hooks_test: CLI_LIBS += -lbpf
