// One unit of a program with very much DWARF, which is this object linked many times over. All its own names are local,
// and each copy adds its function to a table. The first copy's main calls a tenth of them in turn, for ever.
#include <algorithm>
#include <cstdio>
#include <map>
#include <regex>
#include <string>
#include <vector>

using job = long (*)(long);
extern "C" const job __start_jobs[], __stop_jobs[];

static long sort_and_count(long seed)
{
	std::vector<long> values(2000);
	std::map<long, long> counts;

	for (long &value : values)
		value = (seed = (seed * 1103515245 + 12345) & 0x7fffffff) % 500;
	std::sort(values.begin(), values.end(), [](long a, long b) { return a > b; });
	for (long value : values)
		counts[value]++;
	if (counts.empty())
		return std::regex_search(std::to_string(seed), std::regex("[0-9]+"));
	return seed + counts.begin()->second;
}

static const job entry __attribute__((used, section("jobs"))) = sort_and_count;

__attribute__((weak)) int main()
{
	std::puts("ready");
	std::fflush(stdout);
	for (long seed = 1;;)
		for (long i = 0; i < __stop_jobs - __start_jobs; i += 10)
			seed = __start_jobs[i](seed);
}
