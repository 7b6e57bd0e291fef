/* What the family workload does, for the tests that count it. */
#pragma once

enum {
	CHILDREN = 3,
	CALLS = 50,
	SIZE_AFTER_FORK = 7001,
	SIZE_AFTER_EXEC = 7002,
};
