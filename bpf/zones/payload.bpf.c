#include "bpf/zones/payload.h"

#define EXIT_ARGS EVENT_ARG_COUNT(SYSCALL_EXIT)
#define MAX_SEGMENTS 1024 /* the kernel's own limit */

/* Fields of the user's structs, in words of the caller's ABI. */
#define IOVEC_WORDS 2
#define MSGHDR_IOV 2
#define MSGHDR_IOVLEN 3
#define MMSGHDR_LEN 7

/* In the scratch's walk, so that the verifier need not follow the values. */
struct gather {
	__u64 vector;
	__u64 size, wanted;
};

_Static_assert(sizeof(struct gather) <= sizeof(struct walk), "gather borrows the room of walk");

static __always_inline struct gather *gather_of(struct scratch *scratch)
{
	return (struct gather *)&scratch->walk;
}

__noinline __u64 payload_word(struct scratch *scratch, __u64 address, __u64 index)
{
	__u64 word = 0;

	if (!scratch)
		return 0;
	__u32 size = scratch->head.flags & ENTRY_COMPAT ? 4 : 8;

	if (bpf_probe_read_user(&word, size, (void *)(address + index * size)) != 0)
		scratch->head.flags |= ENTRY_DATA_UNREADABLE;
	return word;
}

/* Returns whether the payload is complete. */
__noinline int payload_append(struct scratch *scratch, __u64 address, __u64 size)
{
	if (!scratch || (scratch->head.flags & ENTRY_DATA_UNREADABLE))
		return true;
	struct gather *gather = gather_of(scratch);
	__u64 at = gather->size;

	if (size > gather->wanted - at)
		size = gather->wanted - at;
	opaque(at);
	opaque(size);
	if (at > RECORD_MAX_PAYLOAD || size > RECORD_MAX_PAYLOAD)
		return true;
	if (size && bpf_probe_read_user((char *)&scratch->word[EXIT_ARGS] + at, size, (void *)address) != 0) {
		scratch->head.flags |= ENTRY_DATA_UNREADABLE;
		return true;
	}
	gather->size += size;
	return gather->size == gather->wanted;
}

static long append_segment(__u32 index, struct scratch **context)
{
	struct scratch *scratch = *context;
	__u64 vector = gather_of(scratch)->vector, at = (__u64)index * IOVEC_WORDS;
	__u64 address = payload_word(scratch, vector, at);
	long done = payload_append(scratch, address, payload_word(scratch, vector, at + 1));

	/* The verifier wants to see 0 or 1, and does not know that a global function's bool is one of those. */
	opaque(done);
	return done & 1;
}

/* The result may be more than the buffers hold, as with MSG_TRUNC: both are limits. */
__noinline int payload_copy(struct scratch *scratch, __u32 form, __u64 address, __u64 count)
{
	if (!scratch)
		return 0;
	struct scratch *context = scratch;
	struct gather *gather = gather_of(scratch);
	__u64 result = form == PAYLOAD_MESSAGES ? (__u32)payload_word(scratch, address, MMSGHDR_LEN)
						: scratch->as.SYSCALL_EXIT.result;

	scratch->head.marks = RECORD_PAYLOAD;
	*gather = (struct gather){address, 0, result < RECORD_MAX_PAYLOAD ? result : RECORD_MAX_PAYLOAD};
	if (form == PAYLOAD_BUFFER) {
		payload_append(scratch, address, count);
		return gather->size;
	}
	if (form != PAYLOAD_VECTOR) {
		gather->vector = payload_word(scratch, address, MSGHDR_IOV);
		count = payload_word(scratch, address, MSGHDR_IOVLEN);
	}
	bpf_loop(count < MAX_SEGMENTS ? count : MAX_SEGMENTS, append_segment, &context, 0);
	return gather->size;
}
