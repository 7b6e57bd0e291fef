/* A thread stays in the table after its exit: its last switch comes later, and a leader's id goes on naming the
 * process. Whatever reuses the id announces itself first. */
#include "lib/trace/threads.h"

#include "lib/trace/bounds.h"

static struct known_thread *thread_of(struct thread_table *table, uint32_t tid)
{
	if (table->by_tid.count < THREADS_MAX)
		return map_put(&table->by_tid, tid, NULL);
	struct known_thread *thread = map_get(&table->by_tid, tid);

	table->overflowed |= !thread;
	return thread;
}

/* A pid of 0 leaves the thread where it is; a name of NULL, as it is called. */
static void update(struct thread_table *table, uint32_t tid, uint32_t pid, const struct bytes *name)
{
	struct known_thread *thread = tid ? thread_of(table, tid) : NULL;

	if (!thread)
		return;
	if (pid)
		thread->pid = pid;
	if (name) {
		free(thread->name);
		thread->name = name->size ? xstrndup(name->data, MIN(name->size, THREAD_NAME_MAX_BYTES)) : NULL;
	}
	table->last_tid = table->last_pid = 0;
}

void thread_table_learn(struct thread_table *table, const struct entry *entry)
{
	switch (entry->type) {
	case EV_PROGRAM_START:
	case EV_SYNC_PROCESS:
	case EV_PROCESS_EXEC: /* whichever thread called exec has the leader's id now */
		update(table, entry->tid, entry->tid, &entry->data[0]);
		break;
	case EV_THREAD_START:
		update(table, entry->tid, entry->as.THREAD_START.pid, &entry->data[0]);
		break;
	case EV_SYNC_THREAD:
		update(table, entry->tid, entry->as.SYNC_THREAD.pid, &entry->data[0]);
		break;
	case EV_THREAD_NAME:
		update(table, entry->tid, 0, &entry->data[0]);
		break;
	case EV_PROGRAM_EXIT:
	case EV_IMAGE_LOAD:
	case EV_IMAGE_UNLOAD:
	case EV_SYNC_IMAGE:
		if (thread_table_pid(table, entry->tid) == 0)
			update(table, entry->tid, entry->tid, NULL);
		break;
	default:
		break;
	}
}

const char *thread_table_name(const struct thread_table *table, uint32_t tid)
{
	const struct known_thread *thread = map_get(&table->by_tid, tid);

	return thread && thread->name ? thread->name : "";
}

void thread_table_free(struct thread_table *table)
{
	MAP_FOREACH(struct known_thread, thread, &table->by_tid)
		free(thread->name);
	map_free(&table->by_tid);
}
