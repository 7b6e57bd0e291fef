# The kernel side: an object per file in bpf/, linked into one and embedded in tracerd as a skeleton.
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -I. -idirafter /usr/include/x86_64-linux-gnu \
	-Wall -Wextra -Werror -Wno-missing-field-initializers
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/*/*.bpf.c bpf/arch/$(ARCH)/*.bpf.c))

# Only the daemon and the tests wait for the skeleton, so that tracectl builds without clang, bpftool and libbpf.
SKELETON_USERS := $(DAEMON_SRC) $(call sources,tests/unit tests/harness tests/bpf tests/live)
$(foreach tree,obj san fuzz/obj,$(SKELETON_USERS:%.c=$(BUILD)/$(tree)/%.o)): | $(BUILD)/gen/tracer.skel.h

$(BUILD)/bpf/%.o: bpf/%.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -MD -MP -c -o $@ $<

# No object that could crash the kernel is ever linked into tracerd: see bpf/core/uprobe.h.
$(BUILD)/bpf/tracer.o: $(BPF_OBJECTS) $(BUILD)/check-uprobe-stack
	$(BPFTOOL) gen object $@ $(BPF_OBJECTS)
	$(BUILD)/check-uprobe-stack $@

$(BUILD)/check-uprobe-stack: bpf/check/uprobe_stack.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< -lelf

$(BUILD)/gen/tracer.skel.h: $(BUILD)/bpf/tracer.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name tracer_bpf > $@
