/* Which process each thread belongs to and what it is called, as the lifecycle and resync entries have it so far. */
#pragma once

#include "lib/base/map.h"
#include "lib/trace/entry.h"

/* Begin with THREAD_TABLE_EMPTY. */
struct thread_table {
	struct map by_tid;
	uint32_t last_tid, last_pid; /* runs of entries come from one thread */
	bool overflowed;
};

struct known_thread {
	uint32_t pid;
	char *name;
};

#define THREAD_TABLE_EMPTY ((struct thread_table){.by_tid = MAP_OF(struct known_thread)})

/* For the entries of the process zone, before thread_table_pid. */
void thread_table_learn(struct thread_table *table, const struct entry *entry);
const char *thread_table_name(const struct thread_table *table, uint32_t tid);
void thread_table_free(struct thread_table *table);

/* 0 for an unknown thread. */
static inline uint32_t thread_table_pid(struct thread_table *table, uint32_t tid)
{
	if (tid != table->last_tid) {
		const struct known_thread *thread = map_get(&table->by_tid, tid);

		table->last_tid = tid;
		table->last_pid = thread ? thread->pid : 0;
	}
	return table->last_pid;
}
