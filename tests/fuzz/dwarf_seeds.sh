#!/bin/sh
# First inputs for dwarf_fuzz: one small program with inlined lambdas, as two compilers describe it.
set -eu
cd "$1"
cat >seed.cc <<'END'
namespace shop {
template <class Job> struct Queue { static void run(Job job) { for (int i = 0; i < 9; i++) job(i); } };
}
volatile int total;
static void add(int n) { total = total + n * total; }
int main() { auto job = [](int n) { add(n); add(total); }; shop::Queue<decltype(job)>::run(job); }
END
g++ -O2 -g -o gcc seed.cc
g++ -O2 -gdwarf-4 -o version-4 seed.cc
clang -O2 -g -o clang seed.cc
objcopy --compress-debug-sections=zstd gcc zstd
objcopy --compress-debug-sections=zlib gcc zlib
rm seed.cc
for seed in *; do
	objcopy --only-keep-debug "$seed"
done
