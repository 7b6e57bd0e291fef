/* tracectl: reads the options that come before the verb, and hands the rest to the verb.
 * Signals are left as they were found, because the command that `record` launches inherits them. */
#include "cli/term/console.h"
#include "cli/term/memory.h"
#include "cli/term/options.h"
#include "cli/verbs/guard.h"
#include "lib/control/client.h"
#include "lib/text/suggest.h"

extern const struct verb *const __start_verbs[], *const __stop_verbs[];

/* Libraries allocate through these too. They are here, so that only tracectl itself has them. The address sanitizer has
 * its own. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size)
{
	return memory_checked(__libc_malloc(size), size);
}

void *calloc(size_t nmemb, size_t size)
{
	return memory_checked(__libc_calloc(nmemb, size), nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	return memory_checked(__libc_realloc(ptr, size), size);
}
#endif

static int compare_verbs(const void *a, const void *b)
{
	const struct verb *x = a, *y = b;

	return x->group != y->group ? COMPARE(x->group, y->group) : strcmp(x->name, y->name);
}

static int print_help(void)
{
	static const char *const titles[] = {
		[VERBS_RECORD] = "Recording", [VERBS_READ] = "Reading a capture", [VERBS_OTHER] = "Other"};
	struct out *out = console_out();
	VEC(struct verb) verbs = {0};

	for (const struct verb *const *row = __start_verbs; row < __stop_verbs; row++)
		vec_push(&verbs, **row);
	vec_sort(&verbs, compare_verbs);

	out_text(out, "Usage: tracectl [--socket PATH] VERB ...\n\n"
		      "Tells why a running program is slow, stuck or growing, without restarting or changing it.\n");
	VEC_FOREACH(verb, &verbs) {
		if (verb == verbs.items || verb->group != verb[-1].group)
			out_printf(out, "\n%s:\n", titles[verb->group]);
		help_print_row(out, verb->name, verb->summary);
	}
	vec_free(&verbs);

	out_text(out, "\nOptions:\n");
	help_print_row(out, "--socket PATH",
		       "the daemon's socket (default: $TRACERD_SOCKET, or " CONTROL_SOCKET_DEFAULT ")");
	help_print_row(out, "-h, --help", "print this help; after a verb, the verb's");
	help_print_row(out, "--version", "print the version");
	out_text(out, "\nExamples:\n"
		      "  sudo tracectl why 1234\n"
		      "  sudo tracectl record -- ./server\n"
		      "  sudo tracectl record -p 1234 --for 5s\n"
		      "  tracectl report summary last\n");
	return EXIT_DONE;
}

static int run_verb(const struct global_options *global, int argc, char **argv)
{
	struct suggestion suggestion = {.typed = argv[0]};

	for (const struct verb *const *row = __start_verbs; row < __stop_verbs; row++) {
		if (streq((*row)->name, argv[0]))
			return (*row)->group == VERBS_READ ? guard_run(*row, global, argc, argv)
							   : (*row)->run(global, argc, argv);
		suggestion_offer(&suggestion, (*row)->name);
	}
	if (suggestion.best)
		return fail_usage(NULL, "there is no verb \"%s\" (did you mean %s?)", argv[0], suggestion.best);
	return fail_usage(NULL, "there is no verb \"%s\"", argv[0]);
}

/* "help schedule add" is "schedule add --help". */
static int run_help(const struct global_options *global, int argc, char **argv)
{
	static char help_option[] = "--help";

	if (argc == 1 || argv[1][0] == '-' || streq(argv[1], "help"))
		return print_help();
	memmove(argv, argv + 1, (argc - 1) * sizeof(*argv));
	argv[argc - 1] = help_option;
	return run_verb(global, argc, argv);
}

static int run(int argc, char **argv)
{
	const char *socket = getenv("TRACERD_SOCKET");
	int at = 1;

	for (; at < argc && argv[at][0] == '-'; at++) {
		if (streq(argv[at], "--help") || streq(argv[at], "-h"))
			return print_help();
		if (streq(argv[at], "--version") || streq(argv[at], "-V")) {
			out_text(console_out(), "tracectl " TRACERD_VERSION "\n");
			return EXIT_DONE;
		}
		if (streq(argv[at], "--socket"))
			socket = argv[++at];
		else if (starts_with(argv[at], "--socket="))
			socket = strchr(argv[at], '=') + 1;
		else
			return fail_usage(NULL, "%s is not an option before the verb; a verb's options go after it",
					  argv[at]);
		if (!socket || !*socket)
			return fail_usage(NULL, "--socket needs a value: --socket PATH");
	}
	if (at >= argc)
		return fail_usage(NULL, "a verb is missing, such as record, report or dump");

	struct global_options global = {.socket = socket && *socket ? socket : CONTROL_SOCKET_DEFAULT};

	return (streq(argv[at], "help") ? run_help : run_verb)(&global, argc - at, argv + at);
}

int main(int argc, char **argv)
{
	return console_finish(run(argc, argv));
}
