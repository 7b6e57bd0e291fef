#include "cli/symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <time.h>

#include "cli/term/console.h"
#include "cli/term/memory.h"

/* The defaults of libdebuginfod's own variables, by which a user can choose others. */
#define DEFAULT_MAX_BYTES "1073741824"
#define DEFAULT_MAX_SECONDS "60"
#define DEFAULT_SILENT_SECONDS "5"

/* It is loaded on first use. It brings libcurl and 30 more, which would make every start five times slower. */
#define LIBRARY "libdebuginfod.so.1"
#define FUNCTIONS(X) X(begin) X(end) X(find_debuginfo) X(get_user_data) X(set_user_data) X(set_progressfn)

#define DECLARE(name) __typeof__(debuginfod_##name) *(name);
static struct {
	FUNCTIONS(DECLARE)
} debuginfod;

static bool load_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);
	bool is_whole = library != NULL;

#define RESOLVE(name) is_whole = is_whole && (debuginfod.name = dlsym(library, "debuginfod_" #name));
	FUNCTIONS(RESOLVE)
	if (!library)
		memory_suspect();
	return is_whole;
}

bool debug_servers_are_set(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && urls[strspn(urls, " ")];
}

/* Returns whether to stop. */
static int on_progress(debuginfod_client *client, long done, long total)
{
	const struct debug_servers *servers = debuginfod.get_user_data(client);

	if (total > 0)
		progress_show("fetching a debug file: %.0f%%", 100.0 * (double)done / (double)total);
	return clock_ns(CLOCK_MONOTONIC) > servers->until_ns;
}

static void start(struct debug_servers *servers)
{
	setenv("DEBUGINFOD_MAXSIZE", DEFAULT_MAX_BYTES, false);
	setenv("DEBUGINFOD_MAXTIME", DEFAULT_MAX_SECONDS, false);
	setenv("DEBUGINFOD_TIMEOUT", DEFAULT_SILENT_SECONDS, false);
	setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
	unsigned long seconds = strtoul(getenv("DEBUGINFOD_MAXTIME") ?: "", NULL, 10);

	servers->left_ns = (seconds > 0 && seconds < INT32_MAX ? seconds : INT32_MAX) * NS_PER_SEC;
	if (load_library())
		servers->client = debuginfod.begin();
	else
		servers->failure = -ELIBACC;
	servers->has_given_up = !servers->client;
	if (!servers->client)
		return;
	debuginfod.set_user_data(servers->client, servers);
	debuginfod.set_progressfn(servers->client, on_progress);
}

char *debug_servers_fetch(struct debug_servers *servers, struct bytes build_id)
{
	char *path = NULL;

	if (!servers->client)
		start(servers);
	if (servers->has_given_up || !build_id.size)
		return NULL;
	servers->until_ns = clock_ns(CLOCK_MONOTONIC) + servers->left_ns;
	_close_ int fd = debuginfod.find_debuginfo(servers->client, build_id.data, (int)build_id.size, &path);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	progress_clear();
	servers->left_ns = servers->until_ns - MIN(now_ns, servers->until_ns);
	if (fd >= 0)
		return path;
	int failure = servers->left_ns ? fd : -ETIME;

	if (failure != -ENOENT && !servers->failure)
		servers->failure = failure;
	/* A server that is down or silent would cost as much again for each file. */
	servers->has_given_up = failure != -ENOENT && failure != -EFBIG;
	return NULL;
}

void debug_servers_warn(const struct debug_servers *servers)
{
	if (servers->failure == -EFBIG)
		warning("a debug file from DEBUGINFOD_URLS is larger than DEBUGINFOD_MAXSIZE, %s bytes, and was not "
			"used",
			getenv("DEBUGINFOD_MAXSIZE"));
	else if (servers->failure == -ETIME)
		warning("the servers of DEBUGINFOD_URLS took too long, so some names may be missing; "
			"DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME set the limits in seconds");
	else if (servers->failure)
		warning("cannot get debug files from the servers of DEBUGINFOD_URLS, so some names may be missing: %s",
			strerror(-servers->failure));
}

void debug_servers_close(struct debug_servers *servers)
{
	if (servers->client)
		debuginfod.end(servers->client);
}
