#include "tests/harness/puppet.h"

#include <sched.h>
#include <sys/mount.h>

struct process *puppet_start(const char *const *wrapper)
{
	require_bpf();
	return workload_start(argv_join(wrapper, ARGV(WORKLOAD("puppet"))));
}

const char *puppet_name(void)
{
	return fmt("puppet-%.6s", strrchr(scratch_path(""), '.') + 1);
}

struct process *named_puppet_start(void)
{
	const char *path = scratch_path(puppet_name());

	check(symlink(WORKLOAD("puppet"), path) == 0 || errno == EEXIST, "%s: %m", path);
	return workload_start(ARGV(path));
}

void order(struct process *puppet, const char *format, ...)
{
	const char *answer = fmt("done=%ju\n", truth(puppet, "done") + 1);
	char line[1000];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	process_send(puppet, fmt("%s\n", line));
	process_expect(puppet, answer);
}

const char *pid_of(const struct process *process)
{
	return fmt("%d", process->pid);
}

json_t *listed(const char *name)
{
	json_t *rows = tracectl_json("list");

	for (size_t i = 0; i < json_array_size(rows); i++)
		if (streq(json_text_at(json_array_get(rows, i), "name"), name))
			return json_array_get(rows, i);
	return NULL;
}

bool is_in_state(const char *name, const char *state)
{
	json_t *row = listed(name);

	return row && streq(json_text_at(row, "state"), state);
}

static bool has_ended(json_t *row)
{
	return row && !json_find(row, "worker_pid");
}

json_t *await_end(const char *name, const char *state)
{
	json_t *row;

	WAIT_UNTIL(has_ended(row = listed(name)));
	check(streq(json_text_at(row, "state"), state), "%s is %s: %s", name, json_text_at(row, "state"),
	      json_text_at(row, "end_reason"));
	return row;
}

json_t *series_of(const char *name)
{
	json_t *rows = tracectl_json("list"), *members = parse_json("[]");

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);

		if (has_ended(row) && starts_with(json_text_at(row, "name"), fmt("%s-", name)))
			json_array_append(members, row);
	}
	return members;
}

const char *await_member(const char *name, size_t index)
{
	json_t *row;

	WAIT_UNTIL((row = json_array_get(series_of(name), index)));
	return json_text_at(row, "path");
}

uint64_t count_syscalls(const char *path, unsigned number)
{
	return count_with_arg(path, SYSCALL_ENTRY, number, number);
}

uint64_t count_mallocs(const char *path, uint64_t size)
{
	return count_with_arg(path, AFTER_MALLOC, size, size);
}

void configure(const char *file, const char *text)
{
	run_ok(ARGV("mkdir", "-p", "config/captures.d"));
	file_write(fmt("config/%s", file), text);
}

static void unmount(void *target)
{
	umount2(target, MNT_DETACH);
}

void mount_privately(const char *source, const char *target, const char *type, const char *options)
{
	require_bpf();
	check(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
		      mount(source, target, type, type ? 0 : MS_BIND, options) == 0,
	      "cannot mount %s: %m", target);
	at_test_end(unmount, fmt("%s", target));
}
