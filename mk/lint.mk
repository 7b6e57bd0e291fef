# `make lint`: clang-format and clang-tidy on every C and C++ file, shellcheck on every script.
# A stamp per file lets it run in parallel and pass over what has not changed.
LINT_DIRS = $(wildcard bpf cli daemon include lib packaging proto scripts tests vmlinux .ci)
LINT_SOURCES = $(shell find $(LINT_DIRS) -name '*.[ch]' -o -name '*.cc')
LINT_SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh|^. shellcheck shell=' $(LINT_DIRS))
TIDY_STAMPS := $(patsubst %,$(BUILD)/lint/%.ok,$(filter-out %.h,$(LINT_SOURCES)))

.PHONY: lint lint-format lint-layers lint-scripts lint-tidy

lint:
	@$(MAKE) --no-print-directory -k -O $(PARALLEL) lint-format lint-layers lint-scripts lint-tidy

lint-format:
	@clang-format --dry-run -Werror $(LINT_SOURCES)

lint-layers:
	@scripts/check-layers.sh

lint-scripts:
	@shellcheck -x $(LINT_SCRIPTS)

lint-tidy: $(TIDY_STAMPS)

TIDY_FLAGS = $(filter-out $(WARNINGS),$(BASE_FLAGS))
$(BUILD)/lint/%.cc.ok: TIDY_FLAGS = -std=gnu++17 -I.
$(BUILD)/lint/%.bpf.c.ok: TIDY_FLAGS = $(BPF_FLAGS)
$(BUILD)/lint/bpf/%.ok: TIDY_FLAGS = $(BPF_FLAGS)

# The analyzer's usual budget for a function, 225,000 nodes, would take three quarters of an hour over the tree.
ANALYZER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=15000

# Sources include generated headers, which building the programs makes.
$(TIDY_STAMPS): $(BUILD)/lint/%.ok: % .clang-tidy $(wildcard tests/.clang-tidy) | all
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) $(ANALYZER_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@$(CLANG) $(TIDY_FLAGS) -w -MM -MP -MT $@ -MF $@.d $<
	@mv $@.log $@

# tsc checks the types of the HTML page's scripts.
.PHONY: lint-page
lint-page:
	tsc --noEmit --allowJs --checkJs --strict --noUnusedLocals --target es2020 --lib es2020,dom --typeRoots cli/export/html $(PAGE_SCRIPTS)

lint: lint-page
