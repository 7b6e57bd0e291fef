#!/bin/sh
# Checks that the layers of docs/architecture.md include each other only as it says, and that all that depends on the
# processor is in a processor's folder. Run it from the top of the tree. It prints each line that breaks a rule.
set -u
status=0

# forbid RULE PATTERN EXCEPTIONS DIRECTORY...: EXCEPTIONS is matched against "file:line:text".
forbid() {
	rule=$1 pattern=$2 exceptions=$3
	shift 3
	found=$(grep -rnE --include='*.[ch]' --include='*.def' --include='*.proto' -e "$pattern" "$@")
	[ $? -le 1 ] || status=1
	found=$(printf '%s\n' "$found" | grep -vE -e "$exceptions")
	[ -n "$found" ] || return 0
	printf '%s:\n%s\n\n' "$rule" "$found" >&2
	status=1
}

include='^ *# *include *'
none='^$'
in_arch='^[^:]*/arch/(x86_64|arm64)[/.]'
registers='[re][abcd]x|[re][sd]i|[re][sb]p|[re]ip|r([89]|1[0-5])|[xyz]mm[0-9]+|[re]flags|orig_[re]?ax|[fg]s_?base'
upper=$(echo "$registers" | tr '[:lower:]' '[:upper:]')
set -- bpf cli daemon lib proto

forbid "Only a processor's folder names its registers" \
	"(^|[^[:alnum:]])($registers|$upper)([^[:alnum:]]|\$)|(regs|\\))->([abcd]x|[sd]i|bp)\\b" "$in_arch" "$@"
forbid "Only the worker's x86-64 folder uses Zydis" 'Zydis|ZYDIS' '^daemon/worker/arch/x86_64/' "$@"
forbid "Only a processor's folder includes the system's headers for it" \
	"$include<(cpuid\\.h|[a-z0-9]*intrin\\.h|sys/(user|reg)\\.h|asm/)" "$in_arch" "$@"
# BPF code is inlined, so there a header named arch.h chooses the processor's. Its tables hold only data.
forbid "A processor's folder is used through the headers in arch/" \
	"$include\".*arch/(x86_64|arm64)[/.]" "$in_arch|^bpf/[^:]*arch\\.h:|\\.def\"" "$@"

forbid "The daemon does not include tracectl" "$include\"cli/" "$none" daemon
forbid "tracectl does not include the daemon" "$include\"daemon/" "$none" cli
forbid "What both programs use includes neither" "$include\"(cli|daemon)/" "$none" lib proto
forbid "BPF code includes only proto/ and vmlinux/" "$include\"(cli|daemon|lib)/" "$none" bpf
forbid "The server knows the worker by one header" "$include\"daemon/worker/" '"daemon/worker/worker\.h"' daemon/server
forbid "The worker does not include the server" "$include\"daemon/server/" "$none" daemon/worker
forbid "Only the worker includes BPF code, and only bpf/abi/" \
	"$include\"(bpf|vmlinux)/" '^daemon/worker/[^"]*"bpf/abi/' cli daemon lib proto

# It pins each page, which gives a forked target its own copy. proc_read_memory() does not.
forbid "A target's memory is read through /proc" 'process_vm_readv\(' "$none" cli daemon lib
exit $status
