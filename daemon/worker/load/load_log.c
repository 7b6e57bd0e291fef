#include "daemon/worker/load/load_log.h"

#include <bpf/libbpf.h>
#include <stdio.h>

#include "daemon/log.h"
#include "lib/text/out.h"

#define VERIFIER_BEGINS "-- BEGIN PROG LOAD LOG --\n"
#define VERIFIER_ENDS "-- END PROG LOAD LOG --"
/* libbpf puts a call of this helper where it cannot fit an instruction to the kernel. */
#define FAILED_RELOCATION "invalid func unknown#195896080"
#define REASON_MAX_BYTES 160

static _Thread_local struct out collected = {.fd = -1};

_printf_(2, 0) static int on_message(enum libbpf_print_level level, const char *format, va_list args)
{
	va_list again;

	va_copy(again, args);
	if (log_debug_is_on())
		vfprintf(stderr, format, again);
	va_end(again);
	if (level == LIBBPF_WARN)
		out_vprintf(&collected, format, args);
	return 0;
}

void load_log_begin(void)
{
	libbpf_set_print(on_message);
	collected.used = 0;
}

char *load_log_take(void)
{
	return out_take(&collected);
}

static bool is_statistics(const char *line)
{
	return starts_with(line, "processed ") || starts_with(line, "verification time ") ||
	       starts_with(line, "stack depth ");
}

/* The verifier ends with its complaint, and then its statistics. NULL if it has said nothing. */
static const char *verifier_complaint(const char *log)
{
	const char *line = strstr(log, VERIFIER_BEGINS), *complaint = NULL;

	while (line && (line = strchr(line, '\n')) && !starts_with(++line, VERIFIER_ENDS))
		if (*line && *line != '\n' && !is_statistics(line))
			complaint = line;
	return complaint;
}

static int shown_length(const char *line)
{
	return (int)MIN(strcspn(line, "\n"), REASON_MAX_BYTES);
}

bool load_log_explain(const char *log, const char *program, int code, struct error *why)
{
	const char *complaint = verifier_complaint(log);

	if (complaint && starts_with(complaint, FAILED_RELOCATION))
		complaint = "it uses a field or type that this kernel lacks";
	if (complaint) {
		error_format(why, 0,
			     "the kernel's verifier refused the BPF program %s (%.*s), which is a bug in tracerd",
			     program, shown_length(complaint), complaint);
		return true;
	}
	if (code == -ESRCH) {
		error_format(why, 0, "this kernel lacks the tracepoint of the BPF program %s", program);
		return false;
	}
	/* With no word from the verifier, these come from a security policy or a limit. */
	if (code == -EPERM || code == -EACCES || code == -ENOMEM || code == -EMFILE || code == -ENFILE) {
		error_format(why, code, "the kernel did not let the BPF program %s be loaded: %m", program);
		return false;
	}
	error_format(why, 0, "the BPF program %s does not fit this kernel (%.*s), which is a bug in tracerd", program,
		     shown_length(log), log);
	return true;
}

char *load_log_of_verifier(const char *program, const char *said)
{
	return xasprintf("%s: " VERIFIER_BEGINS "%s" VERIFIER_ENDS "\n", program, said);
}
