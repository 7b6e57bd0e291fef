/* deep_stack DEPTH: allocates below DEPTH frames of four shapes, at many distances from the edge of a page. */
#include <alloca.h>

#include "tests/workloads/marked_size.h"
#include "tests/workloads/workload.h"

#define FRAME(name, room)                                      \
	__attribute__((noipa)) static void name(long depth)    \
	{                                                      \
		char *filler = (room);                         \
                                                               \
		KEEP(filler);                                  \
		(depth ? shapes[depth % 4] : leaf)(depth - 1); \
		KEEP(filler);                                  \
	}

static void small(long depth), medium(long depth), large(long depth), variable(long depth);
static void (*const shapes[])(long) = {small, medium, large, variable};

__attribute__((noipa)) static void leaf(long depth __attribute__((unused)))
{
	void *block = malloc(MARKED_SIZE);

	KEEP(block);
	free(block);
}

FRAME(small, NULL)
FRAME(medium, (char[440]){0})
FRAME(large, (char[5000]){0})
FRAME(variable, alloca(16 + depth % 16 * 48))

int main(int argc, char **argv)
{
	long depth = workload_number(argc, argv, 1, 16);

	for (int shift = 0; shift < 256; shift++) {
		char *filler = alloca(8);

		KEEP(filler);
		shapes[depth % 4](depth - 1);
	}
	return 0;
}
