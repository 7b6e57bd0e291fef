# Unit tests: a cmocka program per tests/unit/*_test.c, with the product's code built again under ASan and UBSan.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT := $(filter-out %_test.c,$(wildcard tests/unit/*.c))
UNIT_SRC := $(filter-out %/main.c,$(LIB_SRC) $(DAEMON_SRC) $(CLI_SRC)) $(UNIT_SUPPORT)

$(BUILD)/san/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(BUILD)/san/all.a: $(patsubst %.c,$(BUILD)/san/%.o,$(UNIT_SRC))
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/san/tests/unit/%.o $(BUILD)/san/all.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS) $(CLI_LIBS) -lcmocka -ljansson

$(BUILD)/san/tests/%.o: BASE_FLAGS += -Wno-unused-parameter
