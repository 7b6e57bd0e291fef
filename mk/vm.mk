# The tests on other kernels and systems. docs/testing.md says what each target runs.
.PHONY: test-vm test-kernels test-debian-13 test-full vm-programs

COMPILERS ?= $(DEBIAN_COMPILERS)

vm-programs:
	@scripts/install-packages.sh build test vm
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) live-tests deb tracectl-alone $(COMPILERS:%=built-by-%)

test-vm: vm-programs
	@TRACERD_TEST_COMPILERS='$(COMPILERS)' tests/vm/suite ci

test-kernels: vm-programs
	@TRACERD_TEST_COMPILERS='$(COMPILERS)' tests/vm/suite kernels $(KERNELS)

test-debian-13:
	@scripts/install-packages.sh vm
	@tests/vm/debian-13

test-full:
	@$(AS_OWNER) $(MAKE) --no-print-directory $(BUILD)/perfetto-ui
	@TRACERD_TEST_FULL=1 $(MAKE) --no-print-directory test
	@$(MAKE) --no-print-directory test-kernels COMPILERS='$(DEBIAN_COMPILERS) $(CONDA_COMPILERS)'
	@$(MAKE) --no-print-directory test-libc-full
	@$(MAKE) --no-print-directory test-debian-13
	@tests/vm/suite full
