/* inlined: allocates a marked block from under inlined methods, templates and lambdas. */
#include <algorithm>
#include <functional>
#include <vector>

#include "tests/workloads/marked_size.h"
#include "tests/workloads/workload.h"

#define INLINE inline __attribute__((always_inline))

namespace
{
INLINE void allocate(size_t size)
{
	void *block = malloc(size);

	KEEP(block);
}
} // namespace

namespace shop
{
template <class Key> struct Cache {
	std::vector<Key> sizes{MARKED_SIZE};

	INLINE void fill()
	{
		std::for_each(sizes.begin(), sizes.end(), [](Key size) { allocate(size); });
		KEEP(0);
	}
};

NOINLINE void serve(const std::function<void()> &handler)
{
	handler();
	KEEP(0);
}
} // namespace shop

int main()
{
	shop::Cache<size_t> cache;

	workload_ready();
	shop::serve([&] { cache.fill(); });
	workload_pause("served");
	return 0;
}
