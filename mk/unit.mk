# Unit tests: a cmocka program per tests/unit/*_test.c, with the product's code built again under ASan and UBSan.
SANITIZE := -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst %.c,$(BUILD)/tests/unit/%,$(notdir $(filter %_test.c,$(call sources,tests/unit))))
UNIT_SUPPORT := $(filter-out %_test.c,$(wildcard tests/unit/*.c)) tests/harness/synthetic.c

$(BUILD)/san/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

sanitized = $(patsubst %.c,$(BUILD)/san/%.o,$(filter-out %/main.c,$(1)))
UNIT_ARCHIVES := $(addprefix $(BUILD)/san/,support.a cli.a daemon.a lib.a)
$(BUILD)/san/support.a: $(call sanitized,$(UNIT_SUPPORT))
$(BUILD)/san/cli.a: $(call sanitized,$(CLI_SRC))
$(BUILD)/san/daemon.a: $(call sanitized,$(DAEMON_SRC))
$(BUILD)/san/lib.a: $(call sanitized,$(LIB_SRC))
$(UNIT_ARCHIVES):
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/san/tests/unit/%.o $(UNIT_ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(DAEMON_LIBS) $(CLI_LIBS) -lcmocka -ljansson

# Nothing refers to a report by name, so none would be taken from the archive.
$(filter $(BUILD)/tests/unit/diagnosis_%,$(UNIT_TESTS)) $(BUILD)/tests/unit/report_test: $(call sanitized,$(wildcard cli/report/*.c))

$(BUILD)/san/tests/%.o: BASE_FLAGS += -Wno-unused-parameter

# The tests of the processor's code are linked beside the others, since each finds its fixtures from its own path.
ARCH_UNIT_TESTS := $(patsubst %.c,$(BUILD)/tests/unit/%,$(notdir $(wildcard tests/unit/arch/$(ARCH)/*_test.c)))
$(ARCH_UNIT_TESTS): $(BUILD)/tests/unit/%: $(BUILD)/san/tests/unit/arch/$(ARCH)/%.o $(UNIT_ARCHIVES)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS) $(CLI_LIBS) -lcmocka -ljansson

.PHONY: unit-tests
unit-tests: $(UNIT_TESTS)

# The kernel headers' syscalls, as rows {"name", number}, to compare our table with.
$(BUILD)/gen/kernel_syscalls_%.inc:
	@mkdir -p $(@D)
	$(CC) -E -dM -include asm/unistd_$*.h -x c /dev/null | sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/{"\1", \2},/p' >$@

KERNEL_SYSCALLS := $(BUILD)/gen/kernel_syscalls_64.inc $(BUILD)/gen/kernel_syscalls_32.inc
$(BUILD)/san/tests/unit/syscalls_test.o $(BUILD)/lint/tests/unit/syscalls_test.c.ok: $(KERNEL_SYSCALLS)

# The unit tests of the reading verbs run the whole program, under the sanitizers.
$(BUILD)/san/tracectl: $(patsubst %.c,$(BUILD)/san/%.o,$(CLI_SRC) $(LIB_SRC))
	$(CC) $(SANITIZE) -o $@ $^ $(CLI_LIBS)

$(addprefix $(BUILD)/tests/unit/,$(addsuffix _test,bursts csv dump frames header partial_capture races report_names stack_text verbs)): | $(BUILD)/san/tracectl
