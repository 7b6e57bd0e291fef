# The product built by other compilers, each into build/compilers/NAME. tests/live/builds_test.c loads what they make.
DEBIAN_COMPILERS := clang clang-19
CONDA_COMPILERS := gcc-16 clang-23

# conda-forge's compilers bring their own C library, so they also check that glibc 2.34's headers are enough.
CONDA_TOOLS := $(abspath $(BUILD))/conda-compilers
DEBIAN_LIBRARIES := CPPFLAGS='-idirafter /usr/include' \
	LDFLAGS='$(LDFLAGS) -L/usr/lib/x86_64-linux-gnu -Wl,--allow-shlib-undefined'

TOOLS_clang := CC=clang CLANG=clang
TOOLS_clang-19 := CC=clang-19 CLANG=clang-19
TOOLS_gcc-16 := CC=$(CONDA_TOOLS)/bin/x86_64-conda-linux-gnu-gcc $(DEBIAN_LIBRARIES)
# Its own configuration would put GNU's iconv.h before the C library's.
TOOLS_clang-23 := CC='$(CONDA_TOOLS)/bin/clang-23 --no-default-config --sysroot=$(CONDA_TOOLS)/x86_64-conda-linux-gnu/sysroot' \
	CLANG=$(CONDA_TOOLS)/bin/clang-23 $(DEBIAN_LIBRARIES)

COMPILER_BUILDS := $(addprefix built-by-,$(DEBIAN_COMPILERS) $(CONDA_COMPILERS))
.PHONY: $(COMPILER_BUILDS) tracectl-alone

$(COMPILER_BUILDS): built-by-%:
	@$(MAKE) --no-print-directory -s BUILD=$(BUILD)/compilers/$* $(TOOLS_$*) all

$(addprefix built-by-,$(CONDA_COMPILERS)): $(CONDA_TOOLS)/installed

$(CONDA_TOOLS)/installed:
	rm -rf $(@D)
	$(call conda_install,$(@D),clang=23 gcc_impl_linux-64=16 sysroot_linux-64=2.34)
	touch $@

# Fails if tracectl comes to need the BPF toolchain: its programs, or the headers of libbpf.
tracectl-alone:
	@$(MAKE) --no-print-directory -s BUILD=$(BUILD)/compilers/$@ CLANG=false BPFTOOL=false CFLAGS=-O0 tracectl
	@! grep -rl --include='*.d' /usr/include/bpf/ $(BUILD)/compilers/$@
