#include "daemon/worker/load/walkers.h"

#include "daemon/log.h"
#include "daemon/worker/clock.h"
#include "lib/text/units.h"

static const char *const languages[] = {
#define RUNTIME(id, name, language) [RUNTIME_##id] = (language),
#include "bpf/abi/runtimes.def"
#undef RUNTIME
};

/* A process that has turned up without its walker. */
struct lack {
	pid_t pid;
	uint64_t since_ns;
	bool is_held;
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
	VEC(struct lack) lacks[RUNTIME_KIND_COUNT];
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

static void report(struct walkers *walkers, enum runtime_kind kind)
{
	struct error why;

	if (kernel_runtime_failed(walkers->kernel, kind, &why))
		inbox_note(walkers->inbox, NOTE_WARNING, ZONE_PROCESS,
			   "stacks of %s programs may have only native frames: %s", languages[kind], why.text);
	VEC_FOREACH(lack, &walkers->lacks[kind]) {
		if (lack->is_held)
			continue;
		inbox_note(
			walkers->inbox, NOTE_WARNING, ZONE_PROCESS,
			"stacks had no %s frames for up to %s after pid %d turned up, while the code that reads them "
			"was loaded",
			languages[kind], format_duration(kernel_now_ns() - lack->since_ns).text, lack->pid);
		walkers->on_late(walkers->context);
		break;
	}
	vec_free(&walkers->lacks[kind]);
}

/* Begins and ends with the lock held. */
static void load_asked(struct walkers *walkers)
{
	for (uint32_t parts; (parts = walkers->asked & ~walkers->done);) {
		pthread_mutex_unlock(&walkers->lock);
		kernel_add_runtimes(walkers->kernel, parts);
		pthread_mutex_lock(&walkers->lock);
		walkers->done |= parts;
		for (enum runtime_kind kind = RUNTIME_NONE + 1; kind < RUNTIME_KIND_COUNT; kind++)
			if (parts & PART_OF_RUNTIME(kind))
				report(walkers, kind);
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

/* The prober's thread may look at a held process too, and does not know that it is held. */
static void note_lack(struct walkers *walkers, enum runtime_kind kind, pid_t pid, bool is_held)
{
	VEC_FOREACH(lack, &walkers->lacks[kind]) {
		if (lack->pid == pid) {
			lack->is_held |= is_held;
			return;
		}
	}
	vec_push(&walkers->lacks[kind], (struct lack){.pid = pid, .since_ns = kernel_now_ns(), .is_held = is_held});
}

void walkers_ask(struct walkers *walkers, enum runtime_kind kind, pid_t pid, bool is_held)
{
	pthread_mutex_lock(&walkers->lock);
	if (!(walkers->done & PART_OF_RUNTIME(kind))) {
		log_debug("the walker of %s frames is needed", languages[kind]);
		walkers->asked |= PART_OF_RUNTIME(kind);
		if (pid)
			note_lack(walkers, kind, pid, is_held);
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
