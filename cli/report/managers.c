/* Allocators and language runtimes, known by their files and functions. */
#include <fnmatch.h>

#include "cli/report/growth_table.h"

#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct known_manager {
	struct memory_manager manager;
	const char *const *files, *const *functions, *const *collectors, *const *compilers;
} managers[] = {
	/* Any allocator has these names, so a row below that matches too is the better one. */
	{.manager = {.name = "malloc", .is_malloc = true},
	 .functions = GLOBS("malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc", "sysmalloc*",
			    "__libc_*alloc*", "__libc_memalign", "_int_*alloc", "operator new*")},
	{.manager = {.name = "jemalloc", .is_malloc = true},
	 .files = GLOBS("libjemalloc*"),
	 .functions = GLOBS("je_*", "_rjem_*")},
	{.manager = {.name = "tcmalloc", .is_malloc = true},
	 .files = GLOBS("libtcmalloc*"),
	 .functions = GLOBS("tcmalloc::*", "TCMalloc_*")},
	{.manager = {.name = "mimalloc", .is_malloc = true},
	 .files = GLOBS("libmimalloc*"),
	 .functions = GLOBS("_mi_*", "mi_*alloc*")},
	{.manager = {.name = "musl", .is_malloc = true}},
	/* It counts references, so most of its garbage goes at once. */
	{.manager = {.name = "Python"}, .files = GLOBS("python[23]*", "libpython*"), .functions = GLOBS("_PyEval_*")},
	{.manager = {.name = "Go", .headroom = 2},
	 .functions = GLOBS("runtime.*"),
	 .collectors = GLOBS("runtime.gcBgMarkWorker*", "runtime.gcDrain*", "runtime.bgsweep")},
	{.manager = {.name = "Java", .headroom = 4, .grows_at_will = true},
	 .files = GLOBS("libjvm.so"),
	 .collectors =
		 GLOBS("G1*Task::work*", "*Collect*::*collect*", "PSScavenge::*", "ScavengeRootsTask::*", "ZMark*"),
	 .compilers = GLOBS("CompileBroker::*", "Compile::*", "Compilation::*")},
	{.manager = {.name = "V8", .headroom = 4},
	 .files = GLOBS("node", "libnode*"),
	 .functions = GLOBS("v8::*"),
	 .collectors = GLOBS("v8::internal::MarkCompactCollector::*"),
	 .compilers = GLOBS("v8::internal::compiler::*", "v8::internal::maglev::*", "v8::internal::baseline::*")},
	{.manager = {.name = "Ruby", .headroom = 2}, .files = GLOBS("ruby*", "libruby*")},
	{.manager = {.name = ".NET", .headroom = 4}, .files = GLOBS("libcoreclr.so")},
};

const struct memory_manager *const plain_malloc = &managers[0].manager;

static bool matches(const char *const *globs, const char *name)
{
	for (; globs && name && *globs; globs++)
		if (fnmatch(*globs, name, 0) == 0)
			return true;
	return false;
}

static const char *file_name_of(const struct report *report, const struct frame_name *frame)
{
	const struct location *location = dictionary_location(report->input->dictionary, frame->location);
	const struct image *image = location ? dictionary_image(report->input->dictionary, location->image) : NULL;
	const char *slash = image && image->path ? strrchr(image->path, '/') : NULL;

	return slash ? slash + 1 : NULL;
}

const struct memory_manager *manager_of_site(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	for (size_t row = ARRAY_SIZE(managers); row-- > 0;)
		for (uint32_t i = 0; i < names.count; i++)
			if (matches(managers[row].functions, names.details[i]->function) ||
			    matches(managers[row].files, file_name_of(report, names.details[i])))
				return &managers[row].manager;
	return NULL;
}

static bool site_has_function(const struct report *report, uint32_t site, const char *const *globs)
{
	struct stack_names names = site_frames(report, site);

	for (uint32_t i = 0; i < names.count; i++)
		if (matches(globs, names.details[i]->function))
			return true;
	return false;
}

/* A manager is the first member of its row. */
bool manager_collects_in(const struct memory_manager *manager, const struct report *report, uint32_t site)
{
	return site_has_function(report, site, ((const struct known_manager *)manager)->collectors);
}

bool manager_compiles_in(const struct memory_manager *manager, const struct report *report, uint32_t site)
{
	return site_has_function(report, site, ((const struct known_manager *)manager)->compilers);
}

const struct memory_manager *manager_by_name(const char *names)
{
	for (size_t row = 1; row < ARRAY_SIZE(managers); row++)
		if (managers[row].manager.is_malloc && strstr(names, managers[row].manager.name))
			return &managers[row].manager;
	return NULL;
}
