/* Finds a process's language runtime, for the stack walker. */
#include <time.h>

#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/runtimes/runtime.h"

/* A runtime that is still starting looks like one whose layout is unknown. One that was there before the capture has
 * probably started, and a short capture must say why it is not read. */
#define START_PATIENCE_NS (10 * NS_PER_SEC)
#define PATIENCE_AT_ATTACH_NS NS_PER_SEC

void attacher_read_runtime(struct attacher *attacher, struct probed_process *process, struct runtime *runtime)
{
	struct probed_runtime *found = &process->runtime;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct error why;
	uint32_t file_id = runtime->type ? runtime->file->id : 0;

	if (!process->seen || file_id != found->file_id) {
		free(found->layout);
		*found = (struct probed_runtime){
			.file_id = file_id,
			.give_up_ns = now_ns + (attacher->begun ? START_PATIENCE_NS : PATIENCE_AT_ATTACH_NS)};
	}
	if (!runtime->type || found->progress == RUNTIME_SETTLED)
		return;
	int r = runtime_open(runtime, &why);

	if (r != -EAGAIN)
		found->progress = RUNTIME_SETTLED;
	else if (now_ns < found->give_up_ns)
		found->progress = RUNTIME_STARTING;
	found->kind = r == 0 || r == -EAGAIN ? runtime->type->kind : RUNTIME_NONE;
	if (r == 0) {
		found->layout = xcalloc(1, sizeof(*found->layout));
		found->layout->kind = runtime->type->kind;
		runtime->type->describe(runtime, found->layout);
	} else if (found->progress != RUNTIME_STARTING && r != -ESRCH) {
		_free_ char *frames = xasprintf("%s frames are left out", runtime_language(runtime));

		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS, "%s: %s, because %s",
			   runtime->file->path, runtime->type->loss ?: frames, why.text);
	}
}
