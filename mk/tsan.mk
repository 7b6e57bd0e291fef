# `make test-tsan` drives a tracerd that is built with ThreadSanitizer through tests/live/tsan.c. Any report fails it.
TSAN_FLAGS := -O1 -g -fsanitize=thread
TSAN_TEST := $(BUILD)/tests/live/tsan

$(BUILD)/tsan/%.o: %.c | $(GENERATED) $(BUILD)/gen/tracer.skel.h
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(TSAN_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/tsan/tracerd: $(patsubst %.c,$(BUILD)/tsan/%.o,$(DAEMON_SRC) $(LIB_SRC))
	$(CC) $(TSAN_FLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/obj/tests/live/tsan.o: BASE_FLAGS += -Wno-unused-parameter
$(TSAN_TEST): $(BUILD)/obj/tests/live/tsan.o $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(CLI_LIBS) -lcmocka -ljansson

.PHONY: test-tsan
test-tsan:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) all $(BUILD)/tsan/tracerd $(TSAN_TEST) $(WORKLOAD_DIR)/family
	@CI=true $(TSAN_TEST)
