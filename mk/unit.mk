# Unit tests: a cmocka program per tests/unit/*_test.c, with the product's code built again under ASan and UBSan.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT := $(filter-out %_test.c,$(wildcard tests/unit/*.c))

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
	$(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS) $(CLI_LIBS) -lcmocka -ljansson

$(BUILD)/san/tests/%.o: BASE_FLAGS += -Wno-unused-parameter
