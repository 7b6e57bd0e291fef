#include "daemon/worker/attach/watches.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/worker/arch/watchpoints.h"
#include "daemon/worker/attach/choices.h"

#define ATTEMPTS 8

/* Static variables of several source files may have one name. */
static unsigned find_variables(struct elf_file *elf, const char *pattern, struct elf_symbol *found)
{
	struct elf_symbol symbol;
	unsigned count = 0;

	for (size_t i = 0; elf_file_symbol(elf, i, &symbol); i++)
		if (!symbol.is_function && (!count || symbol.address != found->address) &&
		    elf_name_matches(pattern, symbol.name)) {
			*found = symbol;
			count++;
		}
	return count;
}

int watch_resolve(struct watch *watch, const struct mapped_file *file, uint64_t bias, struct error *error)
{
	_free_ char *pattern = choice_pattern(watch->symbol, file);
	struct elf_symbol variable = {};
	unsigned count = pattern ? find_variables(file->elf, pattern, &variable) : 0;

	if (count == 0)
		return 0;
	if (count > 1)
		return error_set(error, EINVAL, "%s has %u variables of that name: give ADDRESS:LEN", file->path,
				 count);
	if (watch->address && variable.size && watch->address >= variable.size)
		return error_set(error, EINVAL, "the offset is past the variable's %" PRIu64 " bytes", variable.size);
	uint64_t length = watch->length ?: variable.size - watch->address;

	watch->address += variable.address + bias;
	if (!watch_fits(watch->address, length))
		return error_set(error, EINVAL,
				 "it is %" PRIu64 " bytes at 0x%" PRIx64
				 ", and a watchpoint covers 1, 2, 4 or 8 aligned "
				 "bytes: choose a part with SYMBOL+OFFSET:LEN",
				 length, watch->address);
	watch->length = length;
	return 1;
}

static int watch_thread(pid_t tid, const struct watch *watch, int program_fd)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = watchpoint_type(),
		.bp_addr = watch->address,
		.bp_len = watch->length,
		.sample_period = 1,
		.exclude_kernel = true,
		.exclude_hv = true,
		.inherit = true,
		.inherit_thread = true,
		.remove_on_exec = true,
	};
	_close_ int event = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? -errno : TAKE_FD(event);
}

static void close_from(link_list *events, size_t first)
{
	while (events->count > first)
		close(events->items[--events->count]);
}

static bool has_new_thread(int dir_fd, const thread_list *known)
{
	thread_list now = {};
	size_t at = 0;
	bool found = false;

	proc_read_threads(dir_fd, &now);
	VEC_FOREACH(tid, &now) {
		while (at < known->count && known->items[at] < *tid)
			at++;
		found |= at == known->count || known->items[at] != *tid;
	}
	vec_free(&now);
	return found;
}

/* There is no telling whether a thread that is made meanwhile has inherited the watch: that gives -EAGAIN. */
static int watch_threads(link_list *events, int dir_fd, const struct watch *watch, int program_fd)
{
	thread_list threads = {};
	int r = proc_read_threads(dir_fd, &threads);

	for (size_t i = 0; i < threads.count && r == 0; i++) {
		int event = watch_thread(threads.items[i], watch, program_fd);

		if (event >= 0)
			vec_push(events, event);
		else if (event != -ESRCH)
			r = event;
	}
	if (r == 0 && has_new_thread(dir_fd, &threads))
		r = -EAGAIN;
	vec_free(&threads);
	return r;
}

int watches_add(struct watches *watches, struct kernel *kernel, int dir_fd, const struct watch *watch,
		struct error *error)
{
	int program_fd = kernel_watch_fd(kernel, watch->length), r = program_fd < 0 ? program_fd : -EAGAIN;
	size_t first = watches->events.count;

	for (int attempt = 0; attempt < ATTEMPTS && r == -EAGAIN; attempt++) {
		close_from(&watches->events, first);
		r = watch_threads(&watches->events, dir_fd, watch, program_fd);
	}
	if (r == -EAGAIN)
		return error_set(error, r, "threads were made while it was put in, and those may lack it");
	if (r == 0)
		return 0;
	close_from(&watches->events, first);
	if (r == -ENOSPC)
		return error_set(error, r,
				 "the processor's four watchpoints are taken, by a debugger or another capture");
	return error_set(error, r, "the kernel refused the watchpoint: %m");
}

void watches_close(struct watches *watches)
{
	close_from(&watches->events, 0);
	vec_free(&watches->events);
	watches->tried = 0;
}
