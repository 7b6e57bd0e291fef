/* How to compute an address or a USDT argument from a thread's registers. BPF programs may include this file, so it
 * includes nothing. */
#pragma once

/* In the processor's own order. */
enum cpu_register {
	CPU_RAX,
	CPU_RCX,
	CPU_RDX,
	CPU_RBX,
	CPU_RSP,
	CPU_RBP,
	CPU_RSI,
	CPU_RDI,
	CPU_R8,
	CPU_R9,
	CPU_R10,
	CPU_R11,
	CPU_R12,
	CPU_R13,
	CPU_R14,
	CPU_R15,
	CPU_NO_REGISTER,
};

enum recipe_origin {
	ORIGIN_ZERO,
	ORIGIN_IMAGE, /* the image's load bias: the code is rip-relative, and the displacement is the file's own address
		       */
	ORIGIN_FS,    /* the thread pointer */
	ORIGIN_GS,
};

/* origin + (base + index * scale + displacement) */
struct address_recipe {
	long long displacement;
	unsigned char base, index; /* enum cpu_register */
	unsigned char scale;
	unsigned char origin;   /* enum recipe_origin */
	unsigned char is_32bit; /* the sum in brackets is cut to 32 bits */
};

enum usdt_place {
	USDT_UNREADABLE, /* such as a floating-point register */
	USDT_CONSTANT,   /* recipe.displacement */
	USDT_REGISTER,   /* recipe.base, shifted right by `shift` bits */
	USDT_MEMORY,     /* at the recipe's address */
};

struct usdt_argument {
	enum usdt_place place;
	unsigned size; /* 1, 2, 4 or 8 bytes */
	unsigned shift;
	_Bool is_signed;
	struct address_recipe recipe;
};
