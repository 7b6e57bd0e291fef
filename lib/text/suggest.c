#include "lib/text/suggest.h"

#include <ctype.h>
#include <strings.h>

#define WORD_LIMIT 48

/* Insertions, deletions, replacements and swaps of neighbours, without regard to case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	uint8_t cost[WORD_LIMIT + 1][WORD_LIMIT + 1] = {0};

	for (size_t i = 0; i <= a_size; i++)
		for (size_t j = 0; j <= b_size; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
			int best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);

			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	size_t typed_size = strlen(suggestion->typed), size = strlen(word);

	if (typed_size < 2 || typed_size > WORD_LIMIT || size > WORD_LIMIT)
		return;
	size_t distance = edit_distance(suggestion->typed, typed_size, word, size);
	bool close = distance <= (typed_size < 5 ? 1 : 2) || strncasecmp(suggestion->typed, word, typed_size) == 0;

	if (close && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = word;
		suggestion->distance = distance;
	}
}
