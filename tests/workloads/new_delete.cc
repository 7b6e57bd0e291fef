/* Allocates with the forms of operator new and delete that an allocator may serve without its malloc and free. */
#include <new>

#include "tests/workloads/marked.h"

/* Not every compiler declares it by default. */
void operator delete(void *block, std::size_t size) noexcept;

int main()
{
	workload_ready();
	for (int i = 0; i < MARKED_ROUNDS / 4; i++) {
		void *blocks[] = {operator new(MARKED_SIZE), operator new[](MARKED_SIZE),
							     operator new(MARKED_SIZE, std::nothrow),
				  malloc(MARKED_SIZE)};

		KEEP(&blocks[0]);
		operator delete(blocks[0], MARKED_SIZE);
		operator delete[](blocks[1]);
		operator delete(blocks[2]);
		free(blocks[3]);
	}
	return 0;
}
