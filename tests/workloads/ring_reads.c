/* ring_reads COUNT: reads through io_uring that a worker thread of the kernel's serves. Prints that thread's id,
 * and how often the kernel says that it has left a CPU. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

static char buffer[1 << 16];

static void *map_part(int ring, size_t size, off_t part)
{
	void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);

	if (at == MAP_FAILED)
		exit(1);
	return at;
}

static long other_thread(void)
{
	DIR *tasks = opendir("/proc/self/task");
	long found = 0;

	for (struct dirent *task; tasks && (task = readdir(tasks));) {
		long tid = strtol(task->d_name, NULL, 10);

		found = tid > 0 && tid != getpid() ? tid : found;
	}
	return found;
}

static long switches_of(long tid)
{
	char path[64], line[256];
	long switches = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%ld/status", tid);
	FILE *status = fopen(path, "r");
	while (status && fgets(line, sizeof(line), status))
		if (strstr(line, "voluntary_ctxt_switches:"))
			switches += strtol(strchr(line, ':') + 1, NULL, 10);
	return switches;
}

int main(int argc, char **argv)
{
	struct io_uring_params layout = {};
	int ring = (int)syscall(SYS_io_uring_setup, 1, &layout), zeros = open("/dev/zero", O_RDONLY);

	say("allowed=%d", ring >= 0);
	workload_ready();
	if (ring < 0)
		return 0;
	char *submitted = map_part(ring, layout.sq_off.array + sizeof(unsigned), IORING_OFF_SQ_RING);
	char *completed = map_part(ring, layout.cq_off.cqes, IORING_OFF_CQ_RING);
	struct io_uring_sqe *request = map_part(ring, sizeof(*request), IORING_OFF_SQES);

	*request = (struct io_uring_sqe){.opcode = IORING_OP_READ,
					 .flags = IOSQE_ASYNC,
					 .fd = zeros,
					 .addr = (uintptr_t)buffer,
					 .len = sizeof(buffer)};
	for (long left = workload_number(argc, argv, 1, 100); left > 0; left--) {
		__atomic_add_fetch((unsigned *)(submitted + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
		if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1)
			return 1;
		__atomic_add_fetch((unsigned *)(completed + layout.cq_off.head), 1, __ATOMIC_RELEASE);
		usleep(500);
	}
	say("worker=%ld\nswitches=%ld", other_thread(), switches_of(other_thread()));
	return 0;
}
