#include "daemon/probe/sampler.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_clock(pid_t pid, int cpu, uint32_t frequency_hz)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = true,
		.sample_freq = frequency_hz,
		.exclude_idle = true,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int sampler_open_own(uint32_t frequency_hz)
{
	return open_clock(0, -1, frequency_hz);
}

static int sample_cpu(int program_fd, int cpu, uint32_t frequency_hz)
{
	_close_ int fd = open_clock(-1, cpu, frequency_hz);

	return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? -errno : TAKE_FD(fd);
}

int sampler_start(struct sampler *sampler, int program_fd, unsigned cpu_count, uint32_t frequency_hz,
		  struct error *error)
{
	if (sampler->events.count > 0)
		return 0;
	for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
		int fd = sample_cpu(program_fd, (int)cpu, frequency_hz);

		if (fd >= 0) {
			vec_push(&sampler->events, fd);
		} else if (fd != -ENODEV) { /* which an offline CPU gives */
			sampler_stop(sampler);
			return error_set(error, fd, "cannot sample the CPUs %u times a second: %m. %s", frequency_hz,
					 fd == -EINVAL ? "Keep --frequency within kernel.perf_event_max_sample_rate"
						       : "It needs perf_event_open, and CAP_PERFMON or CAP_SYS_ADMIN");
		}
	}
	return 0;
}

void sampler_stop(struct sampler *sampler)
{
	VEC_FOREACH(fd, &sampler->events)
		closep(fd);
	vec_free(&sampler->events);
}
