/* The kernel types of x86-64. It is a part of vmlinux.h. */
#pragma once

#define TS_COMPAT 0x2

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};

struct thread_info {
	unsigned long syscall_work;
	__u32 status, cpu;
};

struct thread_struct {
	unsigned long fsbase, gsbase;
};
