# What the tests of the reading verbs need besides the programs.

# The kernel headers' syscalls, as rows {"name", number}, to hold our table against.
$(BUILD)/gen/kernel_syscalls_%.inc:
	@mkdir -p $(@D)
	$(CC) -E -dM -include asm/unistd_$*.h -x c /dev/null | sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/{"\1", \2},/p' >$@

KERNEL_SYSCALLS := $(BUILD)/gen/kernel_syscalls_64.inc $(BUILD)/gen/kernel_syscalls_32.inc
GENERATED += $(KERNEL_SYSCALLS)

# The unit tests of the reading verbs run the whole program, under the sanitizers.
$(BUILD)/san/tracectl: $(patsubst %.c,$(BUILD)/san/%.o,$(CLI_SRC) $(LIB_SRC))
	$(CC) $(SANITIZE) -o $@ $^ $(CLI_LIBS)

$(addprefix $(BUILD)/tests/unit/,$(addsuffix _test,csv dump races verbs)): | $(BUILD)/san/tracectl

.PHONY: docs
docs: $(BUILD)/tracectl
	$< events --markdown >$(BUILD)/events.md
	cp $(BUILD)/events.md docs/events.md
