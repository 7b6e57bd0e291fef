/* The one interface to a language runtime in a target. Each runtime is a folder here that defines a runtime_type.
 *
 * The prober opens a runtime only to describe it to the stack walker. The stream opens it again, and asks it all the
 * rest, about 80 ms after the events in question. Nothing that is read from the target may be trusted. */
#pragma once

#include "bpf/abi/runtime.h"
#include "daemon/worker/libc/locks.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/trace/symbol_source.h"

struct locator;
struct traced_process;
struct traced_thread;

/* One runtime in one process. All zeros is none. */
struct runtime {
	const struct runtime_type *type;
	const struct mapped_file *file; /* that holds it */
	uint64_t bias;                  /* of that file */
	pid_t pid;
	int memory_fd; /* while it is being opened, and while it has a state */
	void *state;   /* the type's own; NULL unless it is open */
	bool has_failed;
	uint64_t tried_ns;
};

/* A thread that has blocked on a futex. */
struct runtime_wait {
	const struct traced_thread *thread;
	const struct futex_wait *futex;
	const uint64_t *words; /* its stack */
	unsigned count;
	uint64_t first, second; /* the pair of TAG_WAIT there, or zeros */
};

struct runtime_lock {
	char name[96];  /* for the object, or "" */
	bool has_owner; /* read_owner can tell it while the wait lasts */
};

struct runtime_type {
	enum runtime_kind kind;
	/* Whether the file holds the runtime, of whatever version. It is asked once of every file. */
	bool (*is_in)(struct elf_file *elf);
	/* Sets runtime->state. Returns -EAGAIN if the runtime has not set itself up yet. `why` completes the sentence
	 * "Python frames are left out, because ...". */
	int (*open)(struct runtime *runtime, struct error *why);
	void (*close)(struct runtime *runtime);
	/* Fills in layout->own. */
	void (*describe)(struct runtime *runtime, struct runtime_layout *layout);

	/* The others may be NULL. */

	/* What a failure to open costs, in place of "Python frames are left out". */
	const char *loss;

	/* Names a pair of TAG_FRAME: the function, its kind, its line and what is inlined there. Returns false if what
	 * is there now is not what the walker saw. */
	bool (*name_frame)(struct runtime *runtime, uint64_t first, uint64_t second, struct naming *naming);
	/* Corrects `lock`, which is what the C library makes of the wait, if it is for a lock of the runtime's. */
	void (*identify_wait)(struct runtime *runtime, const struct runtime_wait *wait, struct lock_identity *lock,
			      struct runtime_lock *answer);
	/* Who owns the lock that the thread waits for now, in the form that identify_wait gave; 0 for nobody. */
	bool (*read_owner)(struct runtime *runtime, const struct traced_thread *waiter, uint64_t *owner);
	/* Every 15 ms or so, for entries of its own. `zones` are those that record. It holds up the stream, so it must
	 * bound its work. */
	void (*tick)(struct runtime *runtime, struct locator *locator, struct traced_process *process, uint32_t zones);
};

#define RUNTIME(id, name, ...) extern const struct runtime_type name##_runtime;
#include "bpf/abi/runtimes.def"
#undef RUNTIME

/* Call it for each file that a process maps, in any order. It leaves the process's runtime in `chosen`. */
void runtime_consider(struct runtime *chosen, const struct mapped_file *file, uint64_t bias, pid_t pid);
/* The runtime that the process has now; RUNTIME_NONE also if that cannot be told. */
enum runtime_kind runtime_kind_of(struct files *files, pid_t pid);
struct runtime runtime_of_child(const struct runtime *parent, pid_t pid);
/* "Python". */
const char *runtime_language(const struct runtime *runtime);

int runtime_open(struct runtime *runtime, struct error *why);
/* Opens it if it can be, and tries no more than ten times a second. */
bool runtime_is_ready(struct runtime *runtime);
/* Leaves none. */
void runtime_close(struct runtime *runtime);

static inline bool word_begins_pair(uint64_t word)
{
	return TAG_OF(word) == TAG_FRAME || TAG_OF(word) == TAG_WAIT;
}

/* For the types: the target's memory and symbols. */

/* False unless all of it can be read. */
bool runtime_read(const struct runtime *runtime, uint64_t address, void *to, size_t size);
/* 0 if it cannot be read. */
uint64_t runtime_read_word(const struct runtime *runtime, uint64_t address);
/* Where a symbol of the runtime's file is in the process; 0 if it has none. */
uint64_t runtime_symbol(const struct runtime *runtime, const char *name);
