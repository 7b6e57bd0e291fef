#include "daemon/worker/load/self_interrupts.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The page that describes the buffer, and the buffer. */
static size_t buffer_bytes(void)
{
	return 2 * (size_t)getpagesize();
}

static int open_on(struct self_interrupts *interrupts, int map_fd, unsigned cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
		.wakeup_events = 1,
	};
	_close_ int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return -errno;
	/* The kernel overwrites a buffer that is mapped read-only, so it is never full. */
	void *buffer = mmap(NULL, buffer_bytes(), PROT_READ, MAP_SHARED, fd, 0);

	if (buffer == MAP_FAILED)
		return -errno;
	vec_push(&interrupts->buffers, buffer);
	return bpf_map_update_elem(map_fd, &cpu, &fd, BPF_ANY);
}

int self_interrupts_open(struct self_interrupts *interrupts, int map_fd, unsigned cpu_count)
{
	struct self_interrupts old = TAKE(*interrupts, (struct self_interrupts){});
	int r = 0;

	for (unsigned cpu = 0; cpu < cpu_count && (r == 0 || r == -ENODEV); cpu++)
		r = open_on(interrupts, map_fd, cpu);
	self_interrupts_close(&old);
	return r == -ENODEV ? 0 : r;
}

void self_interrupts_close(struct self_interrupts *interrupts)
{
	VEC_FOREACH(buffer, &interrupts->buffers)
		munmap(*buffer, buffer_bytes());
	vec_free(&interrupts->buffers);
}
