# The binaries that the tests of reading ELF files and of site selection read. None of them is run.
FIXTURES := $(BUILD)/tests/fixtures
SAMPLE := tests/unit/fixtures/sample.c
INSTRUMENT := -finstrument-functions

SAMPLE_pie := gcc -g -Wl,-Map=$(FIXTURES)/pie.map
SAMPLE_fixed := gcc -fno-pie -no-pie
SAMPLE_unoptimised := gcc -O0
SAMPLE_sections := gcc -ffunction-sections -Wl,-Map=$(FIXTURES)/sections.map
SAMPLE_lld := $(CLANG) -g -fuse-ld=lld -Wl,-Map=$(FIXTURES)/lld.map
SAMPLE_static := gcc -static
SAMPLE_musl := musl-gcc
SAMPLE_musl-static := musl-gcc -static
SAMPLE_debug-frame := gcc -g -gz -fno-asynchronous-unwind-tables
SAMPLE_no-id := gcc -Wl,--build-id=none
SAMPLE_hooks-gcc := gcc $(INSTRUMENT)
SAMPLE_hooks-unoptimised := gcc -O0 $(INSTRUMENT)
SAMPLE_hooks-no-plt := gcc -fno-plt $(INSTRUMENT)
SAMPLE_hooks-ibt := gcc -fcf-protection -Wl,-z,ibtplt $(INSTRUMENT)
SAMPLE_hooks-clang := $(CLANG) -fuse-ld=lld $(INSTRUMENT)
SAMPLE_hooks-static := gcc -static $(INSTRUMENT)
SAMPLES := $(patsubst SAMPLE_%,$(FIXTURES)/%,$(filter SAMPLE_%,$(.VARIABLES)))

$(SAMPLES): $(FIXTURES)/%: $(SAMPLE) mk/fixtures.mk
	@mkdir -p $(@D)
	@$(firstword $(SAMPLE_$*)) -O2 -Wl,--build-id $(wordlist 2,9,$(SAMPLE_$*)) -o $@ $<
	@objcopy --only-keep-debug $@ $@.debug
	@objcopy --strip-all --add-gnu-debuglink=$@.debug $@ $@.stripped

$(FIXTURES)/shapes.so $(FIXTURES)/ends.so: $(FIXTURES)/%.so: tests/unit/arch/x86_64/%.S
	@mkdir -p $(@D)
	@gcc -shared -nostartfiles -Wl,-z,noseparate-code -o $@ $<

$(FIXTURES)/go: tests/unit/fixtures/sample.go
	@mkdir -p $(@D)
	@GOCACHE=$(abspath $@.cache) GOPATH=$(abspath $@.cache) go build -o $@ $<
	@rm -rf $@.cache
	@objcopy --strip-all $@ $@.stripped

ELF_TESTS := $(patsubst %,$(BUILD)/tests/unit/%_test,elf elf_names unwind sites sites_results sites_plans libc)
$(ELF_TESTS): | $(SAMPLES) $(FIXTURES)/shapes.so $(FIXTURES)/go
$(BUILD)/tests/unit/sites_ends_test: | $(FIXTURES)/ends.so
$(BUILD)/fuzz/seeds/elf: $(addprefix $(FIXTURES)/,shapes.so pie lld debug-frame hooks-gcc hooks-no-plt fixed)
