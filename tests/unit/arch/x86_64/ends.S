/* Functions whose right exits and moved entries are known. NAME_1, NAME_2 and so on are the sites of NAME. The first
 * instruction that the kernel emulates is never one, so most begin with a `nop`. */
	.macro function name
	.text
	.p2align 4
	.type \name, @function
\name:
	.cfi_startproc
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	/* A function that is a branch and then one straight tail. Its instructions are separated by semicolons. */
	.macro tail name, instructions
	function \name
	nop
	test %edi, %edi
\name\()_1:
	je 1f
	\instructions
	ret
1:	ud2
	end \name
	.endm

	function helper
	ret
	end helper

	/* These can be proved. */
	tail returns_rax, "mov %rax, (%rdi); movq $0, 8(%rax)"
	tail returns_zero, "mov %fs:16, %eax; addl $1, 12(%rdi); xor %eax, %eax"
	tail returns_copy, "mov %r12, %rdx; pop %r12; mov %rdx, %rax; pop %rbp"
	tail returns_half, "mov %r9d, %eax; add $24, %rsp"
	tail returns_sum, "lea 16(%rcx), %rax; sub $3, %rax"
	tail returns_cut_sum, "add $5, %rdx; lea -9(%rdx), %eax"
	tail leaves, "mov %rbx, %rax; mov -8(%rbp), %rbx; leave"
	tail restores_by_frame, "lea -16(%rbp), %rsp; pop %rbx; pop %r12; pop %rbp"
	tail pads, "nopw 0(%rax, %rax, 1); pxor %xmm0, %xmm0; movups %xmm0, (%rax)"

	/* These cannot. */
	tail loads_result, "mov (%rdi), %rax"
	tail pops_result, "pop %rax"
	tail pops_source, "pop %rbx; mov %rbx, %rax"
	tail writes_low_byte, "mov $0, %al"
	tail writes_high_byte, "mov %cl, %ah"
	tail chooses_result, "cmovs %rdx, %rax"
	tail extends_result, "cltq"
	tail multiplies, "mul %rcx"
	tail adds_register, "add %rcx, %rax"
	tail mixes_registers, "xor %ecx, %eax"
	tail indexes, "lea (%rcx, %rdx), %rax"
	tail takes_address, "lea helper(%rip), %rax"
	tail adds_after_cut, "mov %ecx, %eax; add $1, %rax"
	tail adds_too_much, "add $256, %rax"
	tail has_large_frame, "add $256, %rsp"
	tail has_odd_frame, "add $4, %rsp"
	tail loads_stack, "pop %rsp"
	tail switches_stack, "mov %rbx, %rsp"
	tail aligns_stack, "and $-16, %rsp"
	tail loses_frame, "pop %rbp; leave"
	tail exchanges, "xchg %ecx, (%rdi)"
	tail locks, "lock decl (%rdi)"
	tail compares_and_swaps, "cmpxchg %ecx, (%rdi); xor %eax, %eax"
	tail fences, "mfence"
	tail pauses, "pause"
	tail clears, "rep stosb"
	tail calls_kernel, "syscall; xor %eax, %eax"
	tail calls, "call helper; xor %eax, %eax"
	tail is_long, ".rept 33; inc %ecx; .endr"

	/* Each kind of path to one `ret`. The one from the call is stepped before it joins the others. */
	function shares_ret
	push %rbx
	.cfi_adjust_cfa_offset 8
	cmp $1, %edi
shares_ret_1:
	jl 2f
	jg 1f
	call helper
shares_ret_2:
	mov %rax, %rbx
2:	mov %rbx, %rax
	pop %rbx
	ret
1:	mov $7, %ebx
shares_ret_3:
	jmp 2b
	end shares_ret

	function ends_on_both_sides
	nop
	test %edi, %edi
ends_on_both_sides_1:
	jp 1f
	mov %ecx, (%rax)
1:	ret
	end ends_on_both_sides

	/* A call that returns straight into the shared tail. */
	function joins_after_call
	nop
	test %edi, %edi
	je 1f
	call helper
1:	ret
	end joins_after_call

	/* The same bytes, but the unwind rules show that the call never returns. */
	function follows_fatal_call
	nop
	test %edi, %edi
follows_fatal_call_1:
	je 1f
	push %rax
	.cfi_adjust_cfa_offset 8
	call helper
	.cfi_adjust_cfa_offset -8
	.p2align 4
1:	ret
	end follows_fatal_call

	function ends_at_first_branch
	test %edi, %edi
	je 1f
	ret
1:	ud2
	end ends_at_first_branch

	function ends_at_counter_branch
	nop
	jrcxz 1f
	ret
1:	ud2
	end ends_at_counter_branch

	function jumps_anywhere
	nop
	test %edi, %edi
	je 1f
	ret
1:	jmp *%rsi
	end jumps_anywhere

	function jumps_after_epilogue
	push %rbx
	.cfi_adjust_cfa_offset 8
	test %edi, %edi
jumps_after_epilogue_1:
	je 1f
	pop %rbx
	ret
1:	pop %rbx
	.cfi_adjust_cfa_offset -8
	jmp *%rsi
	end jumps_after_epilogue

	/* As the handler of a restartable sequence does. */
	function has_hidden_path
	nop
	test %edi, %edi
	je 1f
2:	ret
1:	ud2
	jmp 2b
	end has_hidden_path

	function ends_in_loop
	nop
1:	dec %edi
ends_in_loop_1:
	jne 1b
	ret
	end ends_in_loop

	tail returns_error, "mov $22, %eax"

	/* Either site is enough. A process with threads never gets to the second. */
	function has_shortcut
	nop
	cmpb $0, helper(%rip)
has_shortcut_1:
	je 1f
has_shortcut_2:
	movl $0, (%rdi)
	ret
1:	xchg %eax, (%rdi)
	ud2
	end has_shortcut

	function has_many_paths
	nop
	.rept 26
	dec %edi
	je 1f
	.endr
	ud2
1:	ret
	end has_many_paths

	/* Entries. */
	function pushes_twice
	push %rbp
	mov %rsp, %rbp
	mov %rdi, %rax
pushes_twice_1:
	push %rbx
	ud2
	end pushes_twice

	function branches_first
	test %edi, %edi
	jne 1f
branches_first_1:
	push %rbx
	ud2
	.p2align 4
1:	mov $1, %esi
branches_first_2:
	jmp helper
	end branches_first

	function branches_to_error
	test %edi, %edi
	jne branches_to_error_2
branches_to_error_1:
	push %rbx
	ud2
branches_to_error_2:
	mov $35, %eax
	ret
	end branches_to_error

	function rejoins
	test %edi, %edi
	jne rejoins_2
	cmp $1, %esi
rejoins_1:
	jae rejoins_2
	ret
rejoins_2:
	jmp helper
	end rejoins

	function falls_into_target
	test %edi, %edi
	jne 1f
	push %rbx
	pop %rbx
1:	jmp helper
	end falls_into_target

	function loops_to_second_site
	push %rbx
1:	push %rbp
	jmp 1b
	end loops_to_second_site

	function stores_before_second_site
	test %edi, %edi
	jne 1f
	lock incl (%rdi)
	je 1f
	ret
1:	jmp helper
	end stores_before_second_site

	function loses_frame_pointer
	push %rbx
	mov %rsp, %rbp
	push %r12
	ud2
	end loses_frame_pointer

	/* NAME jumps to a function, to which another refers by that instruction. */
	.macro stub name, reference:vararg
	.p2align 8
	function \name\()_callee
	test %edi, %edi
\name\()_1:
	je 1f
	ret
1:	ud2
	end \name\()_callee
	.p2align 6
	function \name
	mov $1, %esi
	jmp \name\()_callee
	end \name
	function \name\()_stranger
	\reference
	ud2
	end \name\()_stranger
	.endm

	stub callee_is_called, call callee_is_called_callee
	stub callee_is_jumped_to, jmp callee_is_jumped_to_callee
	stub callee_is_branched_to, {disp32} jne callee_is_branched_to_callee
	stub callee_is_pointed_to, lea callee_is_pointed_to_callee(%rip), %rax

	.section .note.GNU-stack, "", @progbits
