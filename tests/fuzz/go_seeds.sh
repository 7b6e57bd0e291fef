#!/bin/sh
# A real Go program is too large to be a good input. This has the tables of one by Go 1.21, and two goroutines in its
# data: one holds a mutex, and the other waits for it.
set -eu

cat >"$1/go.s" <<'END'
	.macro each_function do
	\do _start, "runtime.goexit", 1, flat
	\do allgadd, "runtime.allgadd", 0, flat
	\do morestack, "runtime.morestack", 2, flat
	\do semacquire, "runtime.semacquire1", 0, flat
	\do semrelease, "runtime.semrelease1", 0, flat
	\do link, "sync.runtime_SemacquireMutex", 0, framed
	\do slow, "sync.(*Mutex).lockSlow", 0, flat
	\do work, "main.work[int]", 0, framed
	.endm

	.globl _start
_start:	nop; nop; ret
allgadd: mov list(%rip), %rax; mov list+8(%rip), %rbx; mov list+16(%rip), %rcx; ret
morestack: mov %fs:-8, %rax; push %rbp; mov %rsp, %rbp; mov 56(%rax), %rsp; call work; ret
semacquire: lea buckets(%rip), %rax; ret
semrelease: lea buckets(%rip), %rax; ret
link:	nop; nop; ret
slow:	nop; nop; ret
work:	mov 8(%rax), %rcx; lock cmpxchg %edx, 8(%rcx); je 1f; call slow
waits:
1:	call _start
holds:	ret
end:

	.section .gopclntab, "a"
	.balign 8
table:	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 8, 1, 0, names - table, units - table, files - table, steps - table, rows - table
	.macro name label, text, flags, sizes
name_\label: .asciz "\text"
	.endm
names:	each_function name
units:	.long 0
files:	.asciz "main.go"
steps:	.byte 0
flat:	.byte 2, 64, 0
framed:	.byte 34, 64, 0
inlined: .byte 0, 4, 2, 4, 1, 64, 0
	.macro row label, text, flags, sizes
	.long \label - _start, record_\label - rows
	.endm
rows:	each_function row
	.long end - _start
	.macro record label, text, flags, sizes
record_\label: .long \label - _start, name_\label - names, 0, 0, \sizes - steps, flat - steps, framed - steps, 3, 0, 1
	.byte 0, \flags, 0, 4
	.long 0, 0, inlined - steps, -1, -1, -1, 0
	.endm
	each_function record
tree:	.long 0, name_work - names, 0, 1
marking: .ascii "GC assist markingIO wait"

	.section .go.buildinfo, "aw"
	.ascii "\377 Go buildinf:\10\2"
	.zero 16
	.ascii "\10go1.21.0"
	.zero 32

	.section .noptrdata, "aw"
	.balign 8
	.quad table, names
	.zero 8 * 20
	.quad _start
	.zero 8 * 17
	.quad tree

	.data
	.balign 8
	.quad 0, 0, marking, 17, marking + 17, 7
list:	.quad slots, SLOTS, SLOTS
slots:	.quad waiter, holder
	.macro goroutine stack, ip, id
	.quad \stack, \stack + 80, 0, 0, 0, 0, 0, \stack, \ip
	.zero 72
	.quad 4, \id, 0, 0, 2
	.zero 96
	.quad holds, 0, work, 0, 0
	.endm
waiter:	goroutine waiting, semacquire + 1, 1
holder:	goroutine holding, holds, 2
waiting: .quad link + 1, mutex + 4, 0, slow + 1, waits, 0, 0, _start + 1, 0, 0
holding: .quad owner, 0, _start + 1, 0, 0, 0, 0, 0, 0, 0
owner:	.quad 0, mutex - 8
mutex:	.quad 0
buckets: .quad 0, parked
parked:	.quad waiter, 0, 0, 0, 0, 0, 0, 0, 0, 0
END
# The longer list is sampled.
for slots in 2 1000; do
	as --defsym SLOTS=$slots -o "$1/go.o" "$1/go.s"
	ld -s -N --no-warn-rwx-segments -o "$1/go-$slots" "$1/go.o"
done
rm "$1/go.s" "$1/go.o"
