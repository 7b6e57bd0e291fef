# The programs that tests trace: one for each tests/workloads/NAME.c or .cc, and some of them again, built in other ways.
# Add a variant with a rule and `workloads: PATH`. Change one with target-specific WORKLOAD_FLAGS and WORKLOAD_LIBS.
WORKLOAD_DIR := $(BUILD)/tests/workloads
WORKLOADS := $(patsubst tests/workloads/%,$(WORKLOAD_DIR)/%,$(basename $(wildcard tests/workloads/*.c tests/workloads/*.cc)))
# Without -g a frame is just its function's name, which is what most tests compare.
WORKLOAD_BASE_FLAGS := -O2 -fomit-frame-pointer -D_GNU_SOURCE -I. -pthread -Wall -Wextra -Werror

$(WORKLOAD_DIR)/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

$(WORKLOAD_DIR)/%: tests/workloads/%.cc $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

.PHONY: workloads
workloads: $(WORKLOADS)

# The same program on other C libraries and allocators.
CHURN := tests/workloads/churn.c tests/workloads/churn.h tests/workloads/workload.h
CHURN_VARIANTS := $(addprefix $(WORKLOAD_DIR)/churn-,musl jemalloc static)
workloads: $(CHURN_VARIANTS)
$(WORKLOAD_DIR)/churn-musl: CHURN_CC = musl-gcc
$(WORKLOAD_DIR)/churn-jemalloc: WORKLOAD_LIBS = -l:libjemalloc.so.2
$(WORKLOAD_DIR)/churn-static: WORKLOAD_LIBS = -static
$(CHURN_VARIANTS): $(CHURN)
	@mkdir -p $(@D)
	$(or $(CHURN_CC),$(CC)) $(WORKLOAD_BASE_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

# The compiler must leave every call as it is written.
$(WORKLOAD_DIR)/every_call: WORKLOAD_FLAGS = -fno-builtin -Wno-use-after-free

CALL_PATHS := $(addprefix $(WORKLOAD_DIR)/call_paths-,static musl jemalloc)
workloads: $(CALL_PATHS)
$(WORKLOAD_DIR)/call_paths-static: WORKLOAD_LIBS = -static
$(WORKLOAD_DIR)/call_paths-jemalloc: WORKLOAD_LIBS = -l:libjemalloc.so.2
$(CALL_PATHS): tests/workloads/call_paths.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(if $(filter %-musl,$@),musl-gcc,$(CC)) $(WORKLOAD_BASE_FLAGS) -o $@ $< $(WORKLOAD_LIBS)

# The family workload again, as the other kinds of program that `record` must hold in their own way.
FAMILY_KINDS := $(addprefix $(WORKLOAD_DIR)/family-,static musl asan asan-static)
workloads: $(FAMILY_KINDS)

$(WORKLOAD_DIR)/family-static: WORKLOAD_FLAGS := -static
$(WORKLOAD_DIR)/family-asan: WORKLOAD_FLAGS := -fsanitize=address
$(WORKLOAD_DIR)/family-asan-static: WORKLOAD_FLAGS := -fsanitize=address -static-libasan -s

$(FAMILY_KINDS): tests/workloads/family.c tests/workloads/family.h
	@mkdir -p $(@D)
	$(if $(filter %-musl,$@),musl-gcc,$(CC)) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

# The workloads of the tests of C libraries.
HABITS := $(addprefix $(WORKLOAD_DIR)/libc_habits-,static stripped musl 32)
workloads: $(HABITS)

%/planted_glibc %/libc_habits-static: WORKLOAD_FLAGS := -static
%/libc_habits-stripped: WORKLOAD_FLAGS := -static -s
%/libc_habits-32: WORKLOAD_FLAGS := -static -m32
$(HABITS): tests/workloads/libc_habits.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(if $(filter %-musl,$@),musl-gcc,$(CC)) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

# The workloads of the reports' live tests that need more than the usual build.
$(WORKLOAD_DIR)/lock_kinds: WORKLOAD_FLAGS = -Wno-missing-field-initializers

workloads: $(WORKLOAD_DIR)/lock_kinds-static
$(WORKLOAD_DIR)/lock_kinds-static: tests/workloads/lock_kinds.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -Wno-missing-field-initializers -static -o $@ $<

# The workloads of the function and user zones, as other compilers and flags make them.
CALL_TREES := $(addprefix $(WORKLOAD_DIR)/call_tree-,gcc unoptimised clang stripped)
workloads: $(CALL_TREES) $(WORKLOAD_DIR)/user_events-cxx

%/call_tree-unoptimised: WORKLOAD_FLAGS = -O0 -fno-omit-frame-pointer -fno-plt
%/call_tree-clang: TREE_CXX = $(CLANG) --driver-mode=g++
%/call_tree-stripped: WORKLOAD_FLAGS = -s -Wl,-Map=$@.map
$(CALL_TREES): tests/workloads/call_tree.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	$(or $(TREE_CXX),$(CXX)) -std=gnu++17 $(WORKLOAD_BASE_FLAGS) -finstrument-functions $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/user_events: include/tracerd.h
$(WORKLOAD_DIR)/user_events-cxx: tests/workloads/user_events.c include/tracerd.h
	@mkdir -p $(@D)
	$(CLANG) -xc++ -fuse-ld=lld $(WORKLOAD_BASE_FLAGS) -o $@ $<

# Workloads that are built in the ways that have misled other tracers.
ODD_LIVES := $(addprefix $(WORKLOAD_DIR)/odd_lives-,no-pie lld static-pie stripped tsan)
workloads: $(ODD_LIVES) $(WORKLOAD_DIR)/odd_syscalls-32

$(WORKLOAD_DIR)/odd_lives-no-pie: WORKLOAD_FLAGS := -static -no-pie
$(WORKLOAD_DIR)/odd_lives-lld: WORKLOAD_FLAGS := -static -fuse-ld=lld
$(WORKLOAD_DIR)/odd_lives-static-pie: WORKLOAD_FLAGS := -static-pie
$(WORKLOAD_DIR)/odd_lives-stripped: WORKLOAD_FLAGS := -static -s
$(WORKLOAD_DIR)/odd_lives-tsan: WORKLOAD_FLAGS := -fsanitize=thread

$(ODD_LIVES): tests/workloads/odd_lives.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/odd_syscalls-32: tests/workloads/odd_syscalls.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -m32 -static -o $@ $<

GO_WORKLOADS := $(WORKLOAD_DIR)/go-pure $(WORKLOAD_DIR)/go-cgo
workloads: $(GO_WORKLOADS)
$(WORKLOAD_DIR)/go-cgo: tests/workloads/runtimes/native.go
$(GO_WORKLOADS): tests/workloads/runtimes/stacks.go
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(BUILD))/go-cache CC=gcc CGO_CPPFLAGS='-D_GNU_SOURCE -I$(CURDIR)' go build -o $@ $^

$(WORKLOAD_DIR)/own_libc: WORKLOAD_FLAGS := -static -fno-builtin

# Allocators under other names. Debian's jemalloc gets the prefixes that it has when it is built with one.
PREFIXED := $(addprefix $(WORKLOAD_DIR)/prefixed_calls-,je_ _rjem_)
workloads: $(PREFIXED) $(WORKLOAD_DIR)/prefixed_calls-tc_ $(WORKLOAD_DIR)/rust_calls-mangled
JEMALLOC_NAMES := malloc calloc realloc free memalign aligned_alloc posix_memalign valloc mallocx rallocx dallocx sdallocx

$(PREFIXED): $(WORKLOAD_DIR)/prefixed_calls-%: tests/workloads/prefixed_calls.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	objcopy $(foreach name,$(JEMALLOC_NAMES),--redefine-sym $(name)=$*$(name)) \
		$(shell gcc -print-file-name=libjemalloc_pic.a) $@.a
	$(CC) $(WORKLOAD_BASE_FLAGS) -DPREFIX=$* -o $@ $< $@.a -Wl,--exclude-libs,ALL -lm

$(WORKLOAD_DIR)/prefixed_calls-tc_: tests/workloads/prefixed_calls.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -DPREFIX=tc_ -o $@ $< -l:libtcmalloc_minimal.so.4

$(WORKLOAD_DIR)/rust_calls-mangled: tests/workloads/rust_calls.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -DMANGLED -o $@ $<

workloads: $(WORKLOAD_DIR)/growing_parts-static
$(WORKLOAD_DIR)/growing_parts-static: tests/workloads/growing_parts.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -static -s -o $@ $<

# The workloads whose frames have lines and inlined functions.
$(addprefix $(WORKLOAD_DIR)/,inlined inlined-clang dialing racing planted_lock-lines turnover): WORKLOAD_FLAGS += -g
workloads: $(addprefix $(WORKLOAD_DIR)/,inlined-clang inlined-rust planted_lock-lines)
# Debian's, and not one that rustup has put first on the PATH.
RUSTC ?= /usr/bin/rustc

$(WORKLOAD_DIR)/planted_lock-lines: tests/workloads/planted_lock.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/inlined-clang: tests/workloads/inlined.cc $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CLANG) --driver-mode=g++ -std=gnu++17 $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/inlined-rust: tests/workloads/inlined.rs
	@mkdir -p $(@D)
	$(RUSTC) --edition 2021 -D warnings -O -g -o $@ $<

workloads: $(WORKLOAD_DIR)/remapped_text-static
$(WORKLOAD_DIR)/remapped_text-static: tests/workloads/remapped_text.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -static -o $@ $<
