/* ranking: readers of a leaderboard wait while it is sorted under its mutex. The compiler inlines all of it into the
 * threads' own functions, so no symbol is the program's. */
#include <algorithm>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tests/workloads/workload.h"

#define INLINE inline __attribute__((always_inline))

template <class Score> class Leaderboard
{
	std::mutex mutex;
	std::vector<Score> scores = std::vector<Score>(300000);
	std::minstd_rand results;

      public:
	INLINE Score best()
	{
		std::lock_guard<std::mutex> guard(mutex);

		return scores.back();
	}

	INLINE void rerank()
	{
		std::lock_guard<std::mutex> guard(mutex);

		std::generate(scores.begin(), scores.end(), std::ref(results));
		std::sort(scores.begin(), scores.end());
	}
};

template <class Job> static void repeat(Job job)
{
	std::thread([job] {
		for (;;) {
			job();
			std::this_thread::sleep_for(std::chrono::milliseconds(10));
		}
	}).detach();
}

int main()
{
	static Leaderboard<unsigned> board;

	repeat([] { board.rerank(); });
	for (int i = 0; i < 3; i++)
		repeat([] { KEEP(board.best()); });
	say("ready");
	pause();
}
