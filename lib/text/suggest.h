/* Finds what a mistyped word was meant to be. Offer each valid word in turn, then read `best`. */
#pragma once

#include "lib/base/base.h"

struct suggestion {
	const char *typed;
	const char *best; /* NULL while nothing is close */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);
