/* Has the symbols by which CPython is known, with the version that its argument gives and nothing behind them. */
#include "tests/workloads/workload.h"

unsigned long Py_Version;
char _PyRuntime[4096]; /* NOLINT(bugprone-reserved-identifier) */

NOINLINE void PyEval_EvalFrameEx(void)
{
	workload_ready();
	KEEP(0);
}

int main(int argc, char **argv)
{
	Py_Version = argc > 1 ? strtoul(argv[1], NULL, 16) : 0;
	PyEval_EvalFrameEx();
	return 0;
}
