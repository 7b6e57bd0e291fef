# The live tests on Debian's older kernels, in QEMU: `make test-vm` runs those of tests/vm/quick.txt, and
# `make test-full` runs every test on this machine and then every live test in both guests.
.PHONY: test-vm test-full vm-programs

vm-programs:
	@scripts/install-packages.sh build test vm
	@$(AS_OWNER) $(MAKE) --no-print-directory $(PARALLEL) live-tests deb

test-vm: vm-programs
	@tests/vm/suite quick

test-full: vm-programs
	@TRACERD_TEST_FULL=1 $(MAKE) --no-print-directory test
	@tests/vm/suite full
