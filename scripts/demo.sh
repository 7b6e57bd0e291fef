#!/bin/sh
# Usage: demo.sh BUILD
# Records two programs and prints what was found. Without root or BPF it says why it cannot, and reads a sample.
# With both, not being able to record is a failure.
set -eu

top=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "$1" && pwd)
PATH=$build:$build/tests/workloads:$PATH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
cd "$work"
# Nobody listens there, so an installed daemon is left alone.
export TRACERD_SOCKET="$work/control.sock"
# Under sudo the recorded commands run as the caller.
if [ "$(id -u)" = 0 ]; then chown "${SUDO_UID:-0}" "$work"; fi

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

# Asks the kernel through bpftool, so that a broken tracerd cannot pass for a machine without BPF.
has_root_and_bpf() (
	PATH=$PATH:/usr/sbin:/sbin
	[ "$(id -u)" = 0 ] || return
	[ -r /sys/kernel/btf/vmlinux ] || return
	! command -v bpftool >/dev/null || bpftool prog show >/dev/null 2>&1
)

if ! tracectl doctor >doctor.txt 2>&1; then
	printf '$ tracectl doctor\n'
	cat doctor.txt
	if has_root_and_bpf; then
		printf '\nThe demo failed: this machine has root and BPF, and tracerd still cannot record.\n' >&2
		exit 1
	fi
	printf '\nNothing can be recorded here. What follows is a SAMPLE: a capture of tests/workloads/bank.c\n'
	printf 'that was recorded on another machine and is kept in tests/data/sample.\n'
	cd "$top/tests/data"
	show tracectl report summary sample
	show tracectl report locks sample --top 1
	show tracectl report heap sample --top 1
	printf '\nThat was the SAMPLE capture, not a recording of this machine.\n'
	exit 0
fi

printf "\nFirst Debian's own pigz, as it comes: stripped, and without frame pointers.\n"
seq $((3000000 / ${TRACERD_TEST_TIME_SCALE:-1})) >numbers
show tracectl record -o pigz.trace -- pigz -p 4 numbers

printf '\nThen tests/workloads/bank.c, a small program that is slow and leaks.\n'
show tracectl record -o bank.trace -- bank
show tracectl report locks bank.trace --top 1
show tracectl report heap bank.trace --top 1

printf '\nNow a program of your own:  sudo %s/tracectl record -- COMMAND\n' "$1"
