/* How to compute an address or a USDT argument from a thread's registers. */
#pragma once

#include "bpf/abi/arch.h"

enum recipe_origin {
	ORIGIN_ZERO,
	ORIGIN_IMAGE, /* the image's load bias: the displacement is the file's own address */
	ORIGIN_THREAD_POINTER,
	ORIGIN_SECOND_THREAD_POINTER, /* on a processor that has one */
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
