/* getppid_loop COUNT: one thread that makes cheap syscalls as fast as it can. */
#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
	long count = workload_number(argc, argv, 1, 1000);

	workload_ready();
	for (long i = 0; i < count; i++)
		getppid();
	return 0;
}
