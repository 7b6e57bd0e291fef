#include "daemon/worker/load/sampler.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int sampler_open_clock(int cpu, uint32_t frequency_hz)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = true,
		.sample_freq = frequency_hz,
		.exclude_idle = true,
	};
	int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int sampler_renew(struct sampler *sampler, unsigned cpu)
{
	closep(&sampler->clocks.items[cpu]);
	_close_ int fd = sampler_open_clock((int)cpu, sampler->frequency_hz);
	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, sampler->program_fd) < 0)
		return -errno;
	sampler->clocks.items[cpu] = TAKE_FD(fd);
	return 0;
}

int sampler_start(struct sampler *sampler, int program_fd, struct error *error)
{
	if (sampler->clocks.count > 0)
		return 0;
	sampler->program_fd = program_fd;
	for (unsigned cpu = 0; cpu < sampler->cpu_count; cpu++) {
		vec_push(&sampler->clocks, -1);
		int r = sampler_renew(sampler, cpu);
		if (r == 0 || r == -ENODEV)
			continue;
		sampler_stop(sampler);
		return error_set(error, r, "cannot sample the CPUs %u times a second: %m. %s", sampler->frequency_hz,
				 r == -EINVAL ? "Keep --frequency within kernel.perf_event_max_sample_rate"
					      : "It needs perf_event_open, and CAP_PERFMON or CAP_SYS_ADMIN");
	}
	return 0;
}

void sampler_stop(struct sampler *sampler)
{
	VEC_FOREACH(fd, &sampler->clocks)
		closep(fd);
	vec_free(&sampler->clocks);
}
