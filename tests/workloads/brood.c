/* brood PARENTS CHILDREN: that many processes side by side, each of which forks that many children. A child calls exec,
 * loads libz, takes a new name, prints "grown", and ends when it is let go. */
#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static int be_child(void)
{
	if (!dlopen("libz.so.1", RTLD_NOW))
		return 1;
	prctl(PR_SET_NAME, "grown-up");
	workload_pause("grown");
	return 0;
}

static int reap_all(void)
{
	int status, failures = 0;

	while (wait(&status) > 0)
		failures += status != 0;
	return failures != 0;
}

static int be_parent(const char *program, long children)
{
	for (; children > 0; children--)
		if (fork() == 0)
			_exit(execl(program, program, "child", NULL));
	return reap_all();
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "child") == 0)
		return be_child();
	workload_ready();
	for (long parents = workload_number(argc, argv, 1, 1); parents > 0; parents--)
		if (fork() == 0)
			_exit(be_parent(argv[0], workload_number(argc, argv, 2, 1)));
	return reap_all();
}
