# Workloads that are built in the ways that have misled other tracers, and `make soak`.
ODD_LIVES := $(addprefix $(BUILD)/tests/workloads/odd_lives-,no-pie lld static-pie stripped tsan)
workloads: $(ODD_LIVES) $(BUILD)/tests/workloads/odd_syscalls-32

$(BUILD)/tests/workloads/odd_lives-no-pie: WORKLOAD_FLAGS := -static -no-pie
$(BUILD)/tests/workloads/odd_lives-lld: WORKLOAD_FLAGS := -static -fuse-ld=lld
$(BUILD)/tests/workloads/odd_lives-static-pie: WORKLOAD_FLAGS := -static-pie
$(BUILD)/tests/workloads/odd_lives-stripped: WORKLOAD_FLAGS := -static -s
$(BUILD)/tests/workloads/odd_lives-tsan: WORKLOAD_FLAGS := -fsanitize=thread

$(ODD_LIVES): tests/workloads/odd_lives.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) $(WORKLOAD_FLAGS) -o $@ $<

$(BUILD)/tests/workloads/odd_syscalls-32: tests/workloads/odd_syscalls.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -m32 -static -o $@ $<

GO_WORKLOADS := $(BUILD)/tests/workloads/go-pure $(BUILD)/tests/workloads/go-cgo
workloads: $(GO_WORKLOADS)
$(BUILD)/tests/workloads/go-cgo: tests/workloads/runtimes/native.go
$(GO_WORKLOADS): tests/workloads/runtimes/stacks.go
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(BUILD))/go-cache CC=gcc CGO_CPPFLAGS='-D_GNU_SOURCE -I$(CURDIR)' go build -o $@ $^

.PHONY: soak
SOAK := $(BUILD)/tests/soak/soak

$(SOAK): $(BUILD)/obj/tests/soak/soak.o $(BUILD)/tests/liblive.a $(BUILD)/libtracerd.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(CLI_LIBS) -lcmocka -ljansson

soak:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) all $(SOAK) $(WORKLOAD_DIR)/key_load
	@CI=true $(SOAK)

$(BUILD)/tests/workloads/own_libc: WORKLOAD_FLAGS := -static -fno-builtin
