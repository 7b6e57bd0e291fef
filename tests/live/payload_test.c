/* --level data: the first bytes of each form of read, write, send and receive. */
#include "proto/syscalls.h"
#include "tests/harness/live.h"

#define PAYLOAD_BYTES 256

/* A line for each payload after the workload has been let go. */
static const char *payloads_at(const char *level, const char *mode)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("transfers"), mode));
	const char *text = "";

	attach(level, ARGV("--zones", "syscall", "--level", level), workload->pid);
	process_wait_ok(workload);
	detach(level);
	assert_lossless(level);
	ENTRY_FOREACH(entry, capture_open(level))
		if (entry->payload.size > 0)
			text = fmt("%s%s %.*s\n", text,
				   syscall_name(entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry)),
				   (int)entry->payload.size, entry->payload.data);
	return text;
}

static void every_form_has_the_bytes_that_were_transferred(void **state)
{
	char digits[PAYLOAD_BYTES + 1] = "";

	for (int i = 0; i < PAYLOAD_BYTES; i++)
		digits[i] = (char)('0' + i % 10);
	assert_string_equal(payloads_at("data", "64"),
			    fmt("write plain\nrecvfrom pla\nwritev one two three\nreadv one two three\n"
				"sendmsg %s\nrecvmsg %s\nsendmmsg two three\nrecvmmsg two three\n",
				digits, digits));
	assert_string_equal(payloads_at("timestamps", "64"), "");
}

static void the_32_bit_abi_has_its_own_vectors(void **state)
{
	if (run(ARGV(WORKLOAD("transfers"), "32"))->status == 128 + SIGSEGV)
		live_skip("this kernel has no 32-bit ABI");
	assert_string_equal(payloads_at("data", "32"), "writev to narrow\n");
}

LIVE_MAIN(LIVE_TEST(every_form_has_the_bytes_that_were_transferred), LIVE_TEST(the_32_bit_abi_has_its_own_vectors))
