#include "daemon/worker/attach/links.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UPROBE_MULTI_RETURN 1
#define PERF_UPROBE_RETURN 1
#define PERF_UPROBE_SEMAPHORE_SHIFT 32

/* BPF_LINK_CREATE's part of union bpf_attr, from Linux 6.6. */
struct multi_attributes {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, flags, pid, padding;
};

static int link_create(struct multi_attributes *attributes)
{
	attributes->attach_type = UPROBE_MULTI_ATTACH_TYPE;
	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, attributes, sizeof(*attributes));

	return fd < 0 ? -errno : fd;
}

int links_multi_works(void)
{
	const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE);
	_close_ int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing), &options);
	uint64_t offset = 0;
	struct multi_attributes attributes = {.program_fd = program,
					      .path = (uintptr_t) "/",
					      .offsets = (uintptr_t)&offset,
					      .count = 1,
					      .pid = getpid()};

	if (program < 0)
		return -errno;
	/* Neither can attach, as the path is a directory. A kernel with these links gets as far as saying so, and the
	 * change that made them cover all threads also made them refuse a negative id before that. */
	if (link_create(&attributes) != -EBADF)
		return -EOPNOTSUPP;
	attributes.pid = -1;
	return link_create(&attributes) == -EINVAL ? 0 : -EOPNOTSUPP;
}

static int attach_multi(const struct uprobe_request *request, const char *path)
{
	_free_ uint64_t *columns = xcalloc(3 * request->count, sizeof(*columns));
	uint64_t *offsets = columns, *semaphores = offsets + request->count, *cookies = semaphores + request->count;

	for (size_t i = 0; i < request->count; i++) {
		offsets[i] = request->probes[i].offset;
		semaphores[i] = request->probes[i].semaphore;
		cookies[i] = request->probes[i].cookie;
	}
	return link_create(&(struct multi_attributes){
		.program_fd = request->program_fd,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.semaphores = (uintptr_t)semaphores,
		.cookies = (uintptr_t)cookies,
		.count = request->count,
		.flags = request->is_return ? UPROBE_MULTI_RETURN : 0,
		.pid = request->pid,
	});
}

static int perf_uprobe_type(void)
{
	_free_ char *text = NULL;
	int r = read_file_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 64, &text, NULL);

	return r < 0 ? r : (int)strtol(text, NULL, 10);
}

/* Never with `inherit`: it makes the target's fork and pthread_create fail. */
static int attach_perf(const struct uprobe_request *request, const char *path, int type, const struct uprobe *probe)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = type,
		.config = (request->is_return ? PERF_UPROBE_RETURN : 0) | probe->semaphore
										  << PERF_UPROBE_SEMAPHORE_SHIFT,
		.uprobe_path = (uintptr_t)path,
		.probe_offset = probe->offset,
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = probe->cookie);
	_close_ int event = syscall(SYS_perf_event_open, &attributes, request->pid ?: -1, request->pid ? -1 : 0, -1,
				    PERF_FLAG_FD_CLOEXEC);

	return event < 0 ? -errno : bpf_link_create(request->program_fd, event, BPF_PERF_EVENT, &options);
}

int links_attach(const struct uprobe_request *request, link_list *links)
{
	int type = request->multi ? 0 : perf_uprobe_type();
	size_t link_count = request->multi ? MIN(request->count, 1) : request->count;
	char path[32];

	if (type < 0)
		return type;
	/* The file that was parsed, whatever its path names by now. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file_fd);
	for (size_t i = 0; i < link_count; i++) {
		int fd = request->multi ? attach_multi(request, path)
					: attach_perf(request, path, type, &request->probes[i]);

		if (fd < 0)
			return fd;
		vec_push(links, fd);
	}
	return 0;
}
