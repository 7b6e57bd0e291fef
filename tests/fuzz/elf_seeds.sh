#!/bin/sh
# First inputs for elf_fuzz: small binaries of each kind, and each kind of text.
set -eu
seeds=$1
fixtures=$BUILD/tests/fixtures

for name in shapes.so lld debug-frame hooks-gcc hooks-no-plt.stripped fixed.stripped lld.map; do
	cp "$fixtures/$name" "$seeds"
done
grep -A 40 '^\.text' "$fixtures/pie.map" >"$seeds/gnu.map"
objcopy --compress-debug-sections=zstd "$fixtures/debug-frame" "$seeds/zstd"
xz -c "$fixtures/fixed.debug" >"$seeds/mini.xz"
objcopy --add-section .gnu_debugdata="$seeds/mini.xz" "$fixtures/fixed.stripped" "$seeds/mini"
rm "$seeds/mini.xz"
printf '\1\7\0\0\0inner\0a.h\0\2\0\0\0\0a.c\0' >"$seeds/answer"
printf '%s' 'int a::B<c>::{lambda(int)#1}::operator()(int) const [clone .cold]' >"$seeds/demangled"
printf '1000 20 first\n0x1010 0x30 second name\n' >"$seeds/perf.map"
printf '%s' '-4@8+16(%rax,%rdx,8)' >"$seeds/usdt"
printf '%s' '_ZNSt6vectorIiSaIiEE9push_backERKi' >"$seeds/c++"
printf '%s' '_RNvNtCs1234_4core3fmt5write' >"$seeds/rust"
printf '%s' '_ZZN1AIJiEEC2IJdEEEDpOT_ENKUlvE_clEv' >"$seeds/pack"

# A Go function table with one function, as a real one is too large to be a good input.
as -o "$seeds/go.o" <<'END'
	.globl _start
_start:	ret
	.section .gopclntab, "a"
table:	.long 0xfffffff0
	.byte 0, 0, 1, 8
	.quad 1, 0, _start, names - table, 0, 0, steps - table, rows - table
names:	.asciz "main.main"
steps:	.byte 0, 2, 1, 16, 4, 0
rows:	.long 0, record - rows, 8
record:	.long 0, 0, 0, 0, 1, 0, 0, 0, 0, 0
END
ld -s -z noseparate-code -o "$seeds/go" "$seeds/go.o"
rm "$seeds/go.o"
