/* Has the symbols by which V8 is known, with a version that node has never had. */
#include "tests/workloads/workload.h"

const int v8dbg_SmiTag = 0;
const int major_version __asm__("_ZN2v88internal7Version6major_E") = 11;
const int minor_version __asm__("_ZN2v88internal7Version6minor_E") = 99;

static NOINLINE void run_scripts(void)
{
	workload_ready();
	KEEP(0);
}

int main(void)
{
	run_scripts();
	return 0;
}
