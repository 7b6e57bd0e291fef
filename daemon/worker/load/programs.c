#include "daemon/worker/load/programs.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/worker/load/load_log.h"

/* The longest program takes about a sixth of the time of all, so more would not be faster. */
#define MOST_THREADS 6

struct program {
	_Atomic bool tried;
	_Atomic int fd; /* its front's, if it has one; the number never changes once it is loaded */
	struct program_fault *_Atomic fault;

	uint32_t parts; /* that it has */
	struct front front;
	VEC(int) behind_fds; /* all that have been behind the front: an old one may still be running */
};

struct programs {
	struct object *object;
	pthread_mutex_t lock; /* held while loading */
	uint32_t parts;
	struct program each[PROGRAM_ID_LIMIT];
};

/* Does the same for several programs, each on whichever thread is free. */
struct batch {
	struct programs *programs;
	void (*job)(struct programs *programs, unsigned id);
	unsigned ids[PROGRAM_ID_LIMIT];
	size_t count;
	atomic_size_t next;
};

static const struct code *code_of(const struct programs *programs, unsigned id)
{
	return &programs->object->codes[id];
}

static void *work(void *context)
{
	struct batch *batch = context;

	for (size_t at; (at = batch->next++) < batch->count;) {
		uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		batch->job(batch->programs, batch->ids[at]);
		log_debug("loading the BPF program %s took %lu us", programs_name(batch->programs, batch->ids[at]),
			  (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / NS_PER_US);
	}
	return NULL;
}

static int longest_first(const void *a, const void *b, void *programs)
{
	return COMPARE(code_of(programs, *(const unsigned *)b)->insns.count,
		       code_of(programs, *(const unsigned *)a)->insns.count);
}

static void run_batch(struct batch *batch)
{
	pthread_t helpers[MOST_THREADS - 1];
	cpu_set_t cpus;
	size_t cpu_count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : MOST_THREADS;
	size_t started = 0;

	qsort_r(batch->ids, batch->count, sizeof(*batch->ids), longest_first, batch->programs);
	while (started < ARRAY_SIZE(helpers) && started + 1 < MIN(cpu_count, batch->count) &&
	       pthread_create(&helpers[started], NULL, work, batch) == 0)
		started++;
	work(batch);
	while (started > 0)
		pthread_join(helpers[--started], NULL);
}

/* Loads the program without as few of the `optional` parts as will do, and takes those out of `parts`. */
static int load_with_fewer_parts(struct programs *programs, unsigned id, uint32_t optional, uint32_t *parts)
{
	static const uint32_t omissions[] = {
#define RUNTIME(id, ...) PART_OF_RUNTIME(RUNTIME_##id),
#include "bpf/abi/runtimes.def"
#undef RUNTIME
		PARTS_OF_RUNTIMES,
		PART_REASONS,
		PART_SIGNAL_GUARD,
		PART_REASONS | PARTS_OF_RUNTIMES,
		PART_STACKS,
		PART_SIGNAL_GUARD | PART_STACKS,
		PART_REASONS | PART_STACKS,
	};
	int least_fd = object_load(programs->object, id, *parts & ~optional, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(omissions) && least_fd >= 0; i++) {
		uint32_t omitted = omissions[i] & optional;
		int fd = omitted && omitted != optional ? object_load(programs->object, id, *parts & ~omitted, NULL)
							: -1;

		if (fd >= 0) {
			close(least_fd);
			*parts &= ~omitted;
			return fd;
		}
	}
	*parts &= ~optional;
	return least_fd;
}

/* Takes over the log, which may be NULL. */
static struct program_fault *fault_new(const struct programs *programs, unsigned id, int code, char *log)
{
	struct program_fault *fault = xcalloc(1, sizeof(*fault));

	fault->code = code;
	fault->log = log;
	fault->is_our_bug = load_log_explain(log ?: "", programs_name(programs, id), code, &fault->why);
	return fault;
}

static void fault_free(struct program_fault *fault)
{
	while (fault) {
		struct program_fault *earlier = fault->earlier;

		free(fault->log);
		free(TAKE(fault, earlier));
	}
}

/* Loads the program with all of `parts`, or else with what it can have of the optional ones and a fault. */
static int load_best(struct programs *programs, unsigned id, uint32_t optional, uint32_t *parts,
		     struct program_fault **fault)
{
	char *log = NULL;
	int fd = object_load(programs->object, id, *parts, &log);

	if (fd >= 0)
		return fd;
	*fault = fault_new(programs, id, fd, log);
	return (*fault)->is_our_bug ? load_with_fewer_parts(programs, id, optional, parts) : fd;
}

static void load_first(struct programs *programs, unsigned id)
{
	const struct code *code = code_of(programs, id);
	struct program *program = &programs->each[id];
	struct program_fault *fault = NULL;
	bool needs_front =
		code->walks_runtimes && (PARTS_OF_RUNTIMES & ~programs->parts) && code->attach_type != BPF_TRACE_ITER;
	/* This is its only chance. */
	uint32_t wanted = programs->parts | (needs_front && code->may_sleep ? PARTS_OF_RUNTIMES : 0);

	program->parts = wanted;
	int fd = load_best(programs, id, wanted, &program->parts, &fault);

	if (fd >= 0 && fault) {
		fault->code = 0;
		fault->lost_parts = wanted & ~program->parts;
	}
	if (fd >= 0 && needs_front && !code->may_sleep) {
		vec_push(&program->behind_fds, fd);
		int r = front_new(code, fd, &program->front);

		fd = r < 0 ? r : program->front.fd;
		if (r < 0) {
			fault_free(fault);
			fault = fault_new(programs, id, r, NULL);
		}
	}
	program->fault = fault;
	program->fd = fd < 0 ? -ENOENT : fd;
	program->tried = true;
}

static uint32_t parts_to_add(const struct programs *programs, unsigned id)
{
	const struct program *program = &programs->each[id];
	const struct program_fault *fault = program->fault;

	if (program->fd < 0 || !code_of(programs, id)->walks_runtimes || !(program->parts & PART_STACKS))
		return 0;
	return programs->parts & ~program->parts & ~(fault ? fault->lost_parts : 0);
}

/* Takes over the descriptor. Whoever is about to link an iterator gets the old program or the new. */
static int replace(struct program *program, int fd)
{
	if (program->behind_fds.count) {
		vec_push(&program->behind_fds, fd);
		return front_set(&program->front, fd);
	}
	int r = dup3(fd, program->fd, O_CLOEXEC) < 0 ? -errno : 0;

	close(fd);
	return r;
}

/* If anything fails, the program stays as it was. */
static void load_again(struct programs *programs, unsigned id)
{
	struct program *program = &programs->each[id];
	struct program_fault *fault = NULL;
	uint32_t added = parts_to_add(programs, id), parts = program->parts | added;
	int fd = load_best(programs, id, added, &parts, &fault);
	int r = fd < 0 ? fd : replace(program, fd);

	if (r == 0)
		program->parts = parts;
	else if (!fault)
		fault = fault_new(programs, id, r, NULL);
	if (!fault)
		return;
	fault->code = 0;
	fault->earlier = program->fault;
	fault->lost_parts = (added & ~program->parts) | (fault->earlier ? fault->earlier->lost_parts : 0);
	program->fault = fault;
}

static size_t list_untried(const struct programs *programs, const struct program_set *wanted, unsigned *ids)
{
	size_t count = 0;

	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		if (wanted->has[id] && !programs->each[id].tried)
			ids[count++] = id;
	return count;
}

void programs_load(struct programs *programs, const struct program_set *wanted)
{
	struct batch batch = {.programs = programs, .job = load_first};

	if (list_untried(programs, wanted, batch.ids) == 0)
		return;
	pthread_mutex_lock(&programs->lock);
	batch.count = list_untried(programs, wanted, batch.ids);
	run_batch(&batch);
	pthread_mutex_unlock(&programs->lock);
}

void programs_add_runtimes(struct programs *programs, uint32_t parts)
{
	struct batch batch = {.programs = programs, .job = load_again};

	pthread_mutex_lock(&programs->lock);
	programs->parts |= parts;
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		if (parts_to_add(programs, id))
			batch.ids[batch.count++] = id;
	run_batch(&batch);
	pthread_mutex_unlock(&programs->lock);
}

int programs_new(struct layout layout, const struct btf *kernel_types, struct programs **result, struct error *error)
{
	struct object *object;
	int r = object_new(layout, kernel_types, &object, error);

	if (r < 0)
		return r;
	struct programs *programs = xcalloc(1, sizeof(*programs));

	programs->object = object;
	programs->parts = layout.fixed.parts;
	pthread_mutex_init(&programs->lock, NULL);
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		programs->each[id].fd = -ENOENT;
		programs->each[id].front.slot_fd = -1;
	}
	*result = programs;
	return 0;
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	for (struct program *program = programs->each; program < programs->each + PROGRAM_ID_LIMIT; program++) {
		closep(&(int){program->fd});
		closep(&program->front.slot_fd);
		VEC_FOREACH(fd, &program->behind_fds)
			closep(fd);
		vec_free(&program->behind_fds);
		fault_free(program->fault);
	}
	object_free(programs->object);
	pthread_mutex_destroy(&programs->lock);
	free(programs);
}

int programs_fd(const struct programs *programs, unsigned id)
{
	return programs->each[id].fd;
}

const struct program_fault *programs_fault(const struct programs *programs, unsigned id)
{
	return programs->each[id].fault;
}

const char *programs_name(const struct programs *programs, unsigned id)
{
	return code_of(programs, id)->name;
}

bool programs_is_tracepoint(const struct programs *programs, unsigned id)
{
	return code_of(programs, id)->attach_type == BPF_TRACE_RAW_TP;
}

int programs_map_fd(const struct programs *programs, const char *name)
{
	return object_map_fd(programs->object, name);
}

volatile struct control *programs_control(const struct programs *programs)
{
	return &programs->object->variables->control;
}

const volatile __u64 *programs_scope_bits(const struct programs *programs)
{
	return programs->object->variables->scope_bits;
}
