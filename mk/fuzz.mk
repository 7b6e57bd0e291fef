# Fuzzing: a libFuzzer program per tests/fuzz/NAME_fuzz.c, with the product's code built again by clang under ASan and
# UBSan. tests/fuzz/NAME_seeds.sh, if there is one, is run as `NAME_seeds.sh DIRECTORY` from the top of the tree, with
# BUILD set, and fills the directory with first inputs. tests/fuzz/NAME.dict is a libFuzzer dictionary.
#   make fuzz         each target for FUZZ_SECONDS, from a corpus that grows in build/fuzz/corpus
#   make fuzz-short   each target for FUZZ_RUNS inputs (or FUZZ_RUNS_NAME), from its seeds and a fixed random seed
#   make fuzz-NAME, make fuzz-short-NAME
# An input that fails is saved in build/fuzz/failures. To repeat it: build/fuzz/NAME_fuzz FILE.
FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 10000
FUZZ_CC ?= $(CLANG)
FUZZ_DIR := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
# The exports take too long to compile for a short run. A crash inside libdw would end only the confined reader.
FUZZ_SHORT_NAMES := $(filter-out dwarf exports,$(FUZZ_NAMES))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FUZZ_SRC := $(filter-out %/main.c,$(LIB_SRC) $(DAEMON_SRC) $(CLI_SRC)) $(filter-out %_fuzz.c,$(wildcard tests/fuzz/*.c))
FUZZ_OPTIONS = -timeout=25 -rss_limit_mb=2048 -artifact_prefix=$(FUZZ_DIR)/failures/$*- \
	$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict))

$(FUZZ_DIR)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(BASE_FLAGS) -Wno-missing-prototypes $(FUZZ_FLAGS) \
		-fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

# Instrumented code is slow to compile, so a target gets only the sources whose ordinary objects it links.
# The two programs may each have a function of one name, so the daemon comes first if a target includes its headers.
$(FUZZ_DIR)/daemon.a: $(call objects,$(filter-out cli/%,$(FUZZ_SRC)))
$(FUZZ_DIR)/cli.a: $(call objects,$(filter-out daemon/%,$(FUZZ_SRC)))
$(FUZZ_DIR)/daemon.a $(FUZZ_DIR)/cli.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/obj/tests/fuzz/%.o: BASE_FLAGS += -Wno-missing-prototypes

# Nothing refers to a report by name, and the HTML export runs them.
$(FUZZ_DIR)/exports.sources: FUZZ_REGISTERED := $(call objects,$(wildcard cli/report/*.c))

$(FUZZ_DIR)/%.sources: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(FUZZ_DIR)/daemon.a $(FUZZ_DIR)/cli.a
	@$(LD) -r -t -t -o $@.o $< $(FUZZ_REGISTERED) $(if $(findstring daemon/,$(file <$(<:.o=.d))),$(FUZZ_DIR)/daemon.a) $(FUZZ_DIR)/cli.a >$@.trace
	@for source in $(FUZZ_SRC); do if grep -qF "obj/$${source%.c}.o" $@.trace; then echo "$$source"; fi; done >$@
	@rm -f $@.o $@.trace

.PHONY: fuzz fuzz-short fuzz-programs fuzz-short-programs
fuzz-programs: $(FUZZ_NAMES:%=$(FUZZ_DIR)/%.sources)
fuzz-short-programs: $(FUZZ_SHORT_NAMES:%=$(FUZZ_DIR)/%.sources)
fuzz-programs fuzz-short-programs:
	@$(MAKE) --no-print-directory $(PARALLEL) $(^:.sources=_fuzz)

fuzz_objects = $(patsubst %.c,$(FUZZ_DIR)/obj/%.o,tests/fuzz/$(1)_fuzz.c $(file <$(FUZZ_DIR)/$(1).sources))
$(foreach name,$(FUZZ_NAMES),$(eval $(FUZZ_DIR)/$(name)_fuzz: $(call fuzz_objects,$(name))))
$(FUZZ_NAMES:%=$(FUZZ_DIR)/%_fuzz):
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(DAEMON_LIBS) $(CLI_LIBS)

$(FUZZ_DIR)/seeds/%: $(FUZZ_DIR)/%.sources $(wildcard tests/fuzz/*_seeds.sh)
	@rm -rf $@ $@.new && mkdir -p $@.new $(FUZZ_DIR)/failures
	@if [ -f tests/fuzz/$*_seeds.sh ]; then BUILD=$(BUILD) sh tests/fuzz/$*_seeds.sh $@.new; fi
	@mv $@.new $@

fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzz-short: $(FUZZ_SHORT_NAMES:%=fuzz-short-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzz-programs $(FUZZ_DIR)/seeds/%
	@mkdir -p $(FUZZ_DIR)/corpus/$*
	$(FUZZ_DIR)/$*_fuzz $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) $(FUZZ_DIR)/corpus/$* $(FUZZ_DIR)/seeds/$*

$(FUZZ_SHORT_NAMES:%=fuzz-short-%): fuzz-short-%: fuzz-short-programs $(FUZZ_DIR)/seeds/%
	@rm -rf $(FUZZ_DIR)/short/$* && mkdir -p $(FUZZ_DIR)/short/$*
	@$(FUZZ_DIR)/$*_fuzz $(FUZZ_OPTIONS) -seed=1 -runs=$(or $(FUZZ_RUNS_$*),$(FUZZ_RUNS)) $(FUZZ_DIR)/short/$* \
		$(FUZZ_DIR)/seeds/$* >$(FUZZ_DIR)/$*.log 2>&1 || { tail -n 80 $(FUZZ_DIR)/$*.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $(FUZZ_DIR)/$*.log)"
