#!/bin/sh
# A heap as node 20 has it, with the types of node_fuzz.c: a function with bytecode, and with code of each kind.
set -eu

for kind in 11 13; do
	as --defsym KIND=$kind -o "$1/heap.o" <<'END'
	.macro object type
	.quad 16 * (\type + 1) + 1
	.endm
	.macro to labels:vararg
	.irp label, \labels
	.quad \label - heap + 4096 + 1
	.endr
	.endm
	.macro integer values:vararg
	.irp value, \values
	.long 0, \value
	.endr
	.endm

heap:	to outer; .quad body - heap + 4096 + 6, 58
outer:	object 128; to bytecode, scope, heap, script; integer 0, 1
inner:	object 128; to bytecode, nameless, heap, script; integer 0, 2
scope:	object 129; integer 0, 0, 0; to thin; integer 0, 0, 3
nameless: object 129; integer 0, 0, 1, 0, 0, 0, 0, 0, 9
script:	object 130; to joined, url; integer 0, 0, 0, 0, 0, 7, 0, 0; to functions
functions: object 138; integer 3, 0; to outer, inner
flat:	object 8; integer 8; .ascii "ab\ncd\r\ne"
wide:	object 0; integer 4; .short 0xd842, 0xdfb7, 0x2028, 0x41
url:	object 8; integer 16; .ascii "file:///a%20b.js"
external: object 10; integer 4; .quad 0, flat - heap + 4096 + 16
sliced:	object 11; integer 2; to external; integer 1
thin:	object 13; integer 2; to sliced
joined:	object 1; integer 12; to flat, wide
bytecode: object 132; integer 8, 0, 0; to lines; .quad 0, 0; .byte 6, 7, 0, 0, 9, 0, 6, 6
lines:	object 136; integer 8; .byte 0, 8, 4, 12, 3, 4, 2, 2
stream:	object 135; to code
body:	.fill 16, 1, 0x90
code:	object 134; .quad 0
	.if KIND == 11
	to bytecode, sizes
	.else
	to data, positions
	.endif
	.quad 0, 0, KIND, 16
sizes:	object 136; integer 8; .byte 2, 2, 2, 2, 2, 2, 2, 2
positions: object 136; integer 8; .byte 2, 0x94, 0x80, 0x80, 0x80, 0x10, 20, 2
data:	object 138; integer 9, 0, 1; to functions; integer 0, 0, 0; to outer, inlinings; integer 15
inlinings: object 136; integer 16; .quad 8, 2
END
	objcopy -O binary -j .text "$1/heap.o" "$1/kind-$kind"
	rm "$1/heap.o"
done
