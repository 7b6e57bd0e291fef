# Builds build/tracerd and build/tracectl. Sources are found by directory; every other job has a file in mk/.
VERSION := 0.1.0
BUILD ?= build
# The processor. Of the folders in each arch/, only the one of this name is built.
ARCH ?= x86_64

CLANG ?= clang
# Debian keeps bpftool outside an ordinary user's PATH.
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool || echo bpftool)

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral -Wno-format-truncation \
	-Wmissing-prototypes -Wno-missing-field-initializers -Wno-unknown-warning-option
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DTRACERD_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)/gen -pthread $(WARNINGS)
LDFLAGS ?= -Wl,-z,relro,-z,now

LIB_LIBS := -Wl,--as-needed -pthread -lprotobuf-c -lzstd -ldw -lelf -llzma -liberty -lz -lm
DAEMON_LIBS := $(LIB_LIBS) -lbpf -lZydis -lcap -lseccomp -lsystemd -ljansson
CLI_LIBS := $(LIB_LIBS) -lncursesw -ltinfo

sources = $(sort $(shell find $(1) -name '*.c' \( ! -path '*/arch/*/*' -o -path '*/arch/$(ARCH)/*' \)))
PROTO_C := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard proto/*.proto))
LIB_SRC := $(call sources,lib proto) $(PROTO_C)
DAEMON_SRC := $(call sources,daemon)
CLI_SRC := $(call sources,cli)
GENERATED := $(PROTO_C:.c=.h)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all clean tracerd tracectl
.DELETE_ON_ERROR:
.SECONDARY:
all: tracerd tracectl
tracerd: $(BUILD)/tracerd
tracectl: $(BUILD)/tracectl

include $(sort $(wildcard mk/*.mk))

$(BUILD)/libtracerd.a: $(call objects,$(LIB_SRC))
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/tracerd: $(call objects,$(DAEMON_SRC)) $(BUILD)/libtracerd.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/tracectl: $(call objects,$(CLI_SRC)) $(BUILD)/libtracerd.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBS)

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# The HTML page's style and scripts are embedded in one object.
PAGE_SCRIPTS := $(wildcard cli/export/html/*.js)
$(BUILD)/obj/cli/export/html/html.o $(BUILD)/san/cli/export/html/html.o: $(PAGE_SCRIPTS) \
	cli/export/html/page.css cli/export/html/head.html

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	protoc --c_out=$(BUILD)/gen $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) \( -name compilers -o -name 'conda-*' \) -prune -o -type f -name '*.d' -print 2>/dev/null)
