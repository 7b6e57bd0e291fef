#include "tests/harness/footprint.h"

struct footprint footprint_of(pid_t pid)
{
	const struct process *counts =
		shell_ok("cd /proc/%d; sed -n 's/^\\(RssAnon\\|Threads\\):\\s*\\([0-9]*\\).*/\\1=\\2/p' "
			 "status; echo descriptors=$(ls fd | wc -l)",
			 pid);

	return (struct footprint){truth(counts, "RssAnon"), truth(counts, "descriptors"), truth(counts, "Threads")};
}

const char *checksum_of_libc(pid_t pid)
{
	char *range = shell_ok("grep 'r-xp.*/libc[.-]' /proc/%d/maps", pid)->out;
	uint64_t start = strtoull(range, &range, 16), end = strtoull(range + 1, NULL, 16);

	return shell_ok("dd if=/proc/%d/mem bs=4096 skip=%ju count=%ju status=none | cksum", pid, start / 4096,
			(end - start) / 4096)
		->out;
}
