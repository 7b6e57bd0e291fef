/* Binary search in a sorted table. */
#pragma once

#include <stddef.h>

/* How many items from the first on meet `condition`, which names the item's index as `index`. It must hold for no item
 * after one for which it does not. */
#define COUNT_WHILE(index, count, condition)                                                               \
	({                                                                                                 \
		size_t low_ = 0, high_ = (count);                                                          \
		while (low_ < high_) {                                                                     \
			size_t index = low_ + (high_ - low_) / 2; /* NOLINT(bugprone-macro-parentheses) */ \
			if (condition)                                                                     \
				low_ = (index) + 1;                                                        \
			else                                                                               \
				high_ = (index);                                                           \
		}                                                                                          \
		low_;                                                                                      \
	})
