#!/bin/sh
# Usage: demo.sh BUILD
# Records two programs and prints what was found. Where recording is not possible it says why, and reads a sample.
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

if ! tracectl doctor >doctor.txt 2>&1; then
	printf '$ tracectl doctor\n'
	cat doctor.txt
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
seq 3000000 >numbers
show tracectl record -o pigz.trace -- pigz -p 4 numbers

printf '\nThen tests/workloads/bank.c, a small program that is slow and leaks.\n'
show tracectl record -o bank.trace -- bank
show tracectl report locks bank.trace --top 1
show tracectl report heap bank.trace --top 1

printf '\nNow a program of your own:  sudo %s/tracectl record -- COMMAND\n' "$1"
