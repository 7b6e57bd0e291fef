#include "daemon/worker/load/walkers.h"

#include "daemon/log.h"
#include "daemon/worker/clock.h"
#include "lib/text/units.h"

static const char *const languages[] = {
#define RUNTIME(id, name, language) [RUNTIME_##id] = (language),
#include "bpf/abi/runtimes.def"
#undef RUNTIME
};

struct walkers {
	struct kernel *kernel;
	struct inbox *inbox;
	void (*on_late)(void *context);
	void *context;

	pthread_mutex_t lock; /* of what follows */
	pthread_cond_t changed;
	uint32_t asked, done; /* PART_OF_RUNTIME of each */
	bool is_loading;
	struct lack {
		pid_t pid; /* the first that was recorded without the walker, or 0 */
		uint64_t since_ns;
	} lacks[RUNTIME_KIND_COUNT];
	VEC(pthread_t) threads;
};

struct walkers *walkers_new(struct kernel *kernel, struct inbox *inbox, void (*on_late)(void *context), void *context)
{
	struct walkers *walkers = xcalloc(1, sizeof(*walkers));

	*walkers = (struct walkers){.kernel = kernel,
				    .inbox = inbox,
				    .on_late = on_late,
				    .context = context,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .changed = PTHREAD_COND_INITIALIZER,
				    .asked = kernel_first_runtimes(kernel),
				    .done = kernel_first_runtimes(kernel)};
	return walkers;
}

void walkers_free(struct walkers *walkers)
{
	VEC_FOREACH(thread, &walkers->threads)
		pthread_join(*thread, NULL);
	vec_free(&walkers->threads);
	free(walkers);
}

static void report_lacks(struct walkers *walkers, uint32_t parts)
{
	for (enum runtime_kind kind = RUNTIME_NONE + 1; kind < RUNTIME_KIND_COUNT; kind++) {
		const struct lack *lack = &walkers->lacks[kind];
		struct error why;

		if (!(parts & PART_OF_RUNTIME(kind)))
			continue;
		if (kernel_runtime_failed(walkers->kernel, kind, &why))
			inbox_note(walkers->inbox, NOTE_WARNING, ZONE_PROCESS,
				   "stacks of %s programs may have only native frames: %s", languages[kind], why.text);
		if (!lack->pid)
			continue;
		inbox_note(
			walkers->inbox, NOTE_WARNING, ZONE_PROCESS,
			"stacks had no %s frames for up to %s after pid %d turned up, while the code that reads them "
			"was loaded",
			languages[kind], format_duration(kernel_now_ns() - lack->since_ns).text, lack->pid);
		walkers->on_late(walkers->context);
	}
}

/* Begins and ends with the lock held. */
static void load_asked(struct walkers *walkers)
{
	for (uint32_t parts; (parts = walkers->asked & ~walkers->done);) {
		pthread_mutex_unlock(&walkers->lock);
		kernel_add_runtimes(walkers->kernel, parts);
		pthread_mutex_lock(&walkers->lock);
		walkers->done |= parts;
		report_lacks(walkers, parts);
	}
	walkers->is_loading = false;
	pthread_cond_broadcast(&walkers->changed);
}

static void *run(void *context)
{
	struct walkers *walkers = context;

	pthread_setname_np(pthread_self(), "tracerd-load");
	pthread_mutex_lock(&walkers->lock);
	load_asked(walkers);
	pthread_mutex_unlock(&walkers->lock);
	return NULL;
}

static void begin_loading(struct walkers *walkers)
{
	pthread_t thread;

	walkers->is_loading = true;
	if (pthread_create(&thread, NULL, run, walkers) == 0)
		vec_push(&walkers->threads, thread);
	else
		load_asked(walkers);
}

void walkers_ask(struct walkers *walkers, enum runtime_kind kind, pid_t running_pid)
{
	pthread_mutex_lock(&walkers->lock);
	if (!(walkers->done & PART_OF_RUNTIME(kind))) {
		log_debug("the walker of %s frames is needed", languages[kind]);
		walkers->asked |= PART_OF_RUNTIME(kind);
		if (running_pid && !walkers->lacks[kind].pid)
			walkers->lacks[kind] = (struct lack){.pid = running_pid, .since_ns = kernel_now_ns()};
		if (!walkers->is_loading)
			begin_loading(walkers);
	}
	pthread_mutex_unlock(&walkers->lock);
}

void walkers_wait(struct walkers *walkers)
{
	pthread_mutex_lock(&walkers->lock);
	while (walkers->is_loading)
		pthread_cond_wait(&walkers->changed, &walkers->lock);
	pthread_mutex_unlock(&walkers->lock);
}
