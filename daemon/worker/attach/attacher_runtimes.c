/* Finds a process's language runtime, for the stack walker. */
#include <time.h>

#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/runtimes/runtime.h"

/* A runtime that is still starting looks like one whose layout is unknown. One that was there before the capture has
 * probably started, and a short capture must say why it is not read. */
#define START_PATIENCE_NS (10 * NS_PER_SEC)
#define PATIENCE_AT_ATTACH_NS NS_PER_SEC

static struct runtime choose_runtime(struct attacher *attacher, pid_t pid, int dir_fd, const mapping_list *mappings)
{
	struct runtime runtime = {};
	uint64_t bias;

	VEC_FOREACH(mapping, mappings) {
		const struct mapped_file *file = files_get(attacher->config.files, dir_fd, mapping);

		if (mapped_file_bias(file, mapping, &bias))
			runtime_consider(&runtime, file, bias, pid);
	}
	return runtime;
}

void attacher_find_runtime(struct attacher *attacher, struct probed_process *process, int dir_fd,
			   const mapping_list *mappings)
{
	struct probed_runtime *found = &process->runtime;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct error why;
	_cleanup_(runtime_close) struct runtime runtime = choose_runtime(attacher, process->pid, dir_fd, mappings);
	uint32_t file_id = runtime.type ? runtime.file->id : 0;

	if (!process->seen || file_id != found->file_id) {
		free(found->layout);
		*found = (struct probed_runtime){
			.file_id = file_id,
			.give_up_ns = now_ns + (attacher->begun ? START_PATIENCE_NS : PATIENCE_AT_ATTACH_NS)};
	}
	if (!runtime.type || found->is_settled)
		return;
	int r = runtime_open(&runtime, &why);

	found->is_starting = r == -EAGAIN && now_ns < found->give_up_ns;
	found->is_settled = r != -EAGAIN;
	if (r == 0) {
		found->layout = xcalloc(1, sizeof(*found->layout));
		found->layout->kind = runtime.type->kind;
		runtime.type->describe(&runtime, found->layout);
	} else if (!found->is_starting && r != -ESRCH) {
		_free_ char *frames = xasprintf("%s frames are left out", runtime_language(&runtime));

		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS, "%s: %s, because %s", runtime.file->path,
			   runtime.type->loss ?: frames, why.text);
	}
}
