/* The user zone: USDT probes, of which the calls in include/tracerd.h are some. The programs may sleep, because a
 * string constant is often on a page that nothing has touched yet. */
#include "bpf/core/place.h"

#define MAX_TEXT_BYTES 256
#define ARGUMENTS_WITH_TEXT 6
#define ARGUMENT_TEXT_BYTES 72

_Static_assert(MAX_TEXT_BYTES + 1 <= PLACE_DATA_BYTES && RECORD_MAX_PAYLOAD <= PLACE_DATA_BYTES, "no room");
_Static_assert(SITE_NAME_BYTES + ARGUMENTS_WITH_TEXT * ARGUMENT_TEXT_BYTES < PLACE_DATA_BYTES, "no room");

static __always_inline void fault_in(__u64 address)
{
	char byte;

	bpf_copy_from_user(&byte, sizeof(byte), (void *)address);
}

__noinline __u64 argument_value(struct scratch *scratch, const struct usdt_argument *argument, __u64 bias)
{
	__u64 value = 0;

	if (!scratch || !argument)
		return 0;
	__u64 size = argument->size;

	opaque(size);
	if (argument->place == USDT_CONSTANT)
		value = argument->recipe.displacement;
	else if (argument->place == USDT_REGISTER)
		value = register_value(argument->recipe.base) >> (argument->shift % 64);
	else if (argument->place != USDT_MEMORY || size > sizeof(value) ||
		 bpf_copy_from_user(&value, size, (void *)recipe_address(&argument->recipe, bias)) != 0)
		scratch->head.flags |= ENTRY_ARG_UNREADABLE;

	__u32 unused_bits = (64 - 8 * argument->size) % 64;

	value <<= unused_bits;
	return argument->is_signed ? (__u64)((__s64)value >> unused_bits) : value >> unused_bits;
}

/* These add the record's data, and return its size. */
__noinline __u32 copy_text(struct scratch *scratch, __u64 address)
{
	if (!scratch)
		return 0;
	char *text = data_after_place(scratch);
	long size = bpf_probe_read_user_str(text, MAX_TEXT_BYTES + 1, (void *)address);

	if (size < 0) {
		fault_in(address);
		fault_in(address + MAX_TEXT_BYTES);
		size = bpf_probe_read_user_str(text, MAX_TEXT_BYTES + 1, (void *)address);
	}
	scratch->head.marks |= RECORD_STRING;
	if (size <= 0) {
		scratch->head.flags |= ENTRY_DATA_UNREADABLE;
		text[0] = '\0';
		return 1;
	}
	if (size <= MAX_TEXT_BYTES)
		return size;
	scratch->head.flags |= ENTRY_DATA_TRUNCATED;
	text[MAX_TEXT_BYTES - 1] = '\0';
	return MAX_TEXT_BYTES;
}

__noinline __u32 copy_array(struct scratch *scratch, __u64 address)
{
	if (!scratch || control.level < LEVEL_DATA)
		return 0;
	__u64 count =
		scratch->as.USER_DATA.count > RECORD_MAX_PAYLOAD ? RECORD_MAX_PAYLOAD + 1 : scratch->as.USER_DATA.count;
	__u64 size = count * element_bytes(scratch->as.USER_DATA.element);

	opaque(size);
	if (size > RECORD_MAX_PAYLOAD) {
		scratch->head.flags |= ENTRY_DATA_TRUNCATED;
		size = RECORD_MAX_PAYLOAD;
	}
	if (bpf_copy_from_user(data_after_place(scratch), size, (void *)address) != 0) {
		scratch->head.flags |= ENTRY_DATA_UNREADABLE;
		return 0;
	}
	scratch->head.marks |= RECORD_PAYLOAD;
	return size;
}

__noinline __u32 copy_name(struct scratch *scratch, const struct site_description *site)
{
	if (!scratch || !site)
		return 0;
	long size = bpf_probe_read_kernel_str(data_after_place(scratch), sizeof(site->name), site->name);

	scratch->head.marks |= RECORD_STRING;
	return size > 0 ? size : 0;
}

/* A note does not say which arguments are strings, so any that points at a visible character is taken for one. */
__noinline __u32 append_text(struct scratch *scratch, __u64 used, __u64 address)
{
	if (!scratch)
		return 0;
	char *text = data_after_place(scratch);

	opaque(used);
	if (used >= PLACE_DATA_BYTES - ARGUMENT_TEXT_BYTES)
		return used;
	text += used;
	long size = bpf_probe_read_user_str(text, ARGUMENT_TEXT_BYTES, (void *)address);

	if (size < 1 || size > ARGUMENT_TEXT_BYTES || text[0] < ' ')
		size = 1;
	opaque(size);
	text[size - 1] = '\t';
	text[size] = '\0';
	return used + size;
}

static __always_inline __u32 copy_name_and_texts(struct scratch *scratch, const struct site_description *site)
{
	__u32 size = copy_name(scratch, site);

	if (control.level < LEVEL_DATA || !site->count)
		return size;
	for (int i = 0; i < ARGUMENTS_WITH_TEXT && i < site->count; i++)
		size = append_text(scratch, size, site->arguments[i].size == sizeof(__u64) ? scratch->word[i] : 0);
	scratch->head.marks = (scratch->head.marks & ~RECORD_DATA_MASK) | RECORD_STRINGS;
	return size + 1;
}

/* The last argument of a call of ours is its text or array, except in tracerd_value. */
__noinline int emit_user_event(struct scratch *scratch, const struct site_description *site, __u64 ip)
{
	__u64 pointer = 0;
	__u32 size = 0;

	if (!scratch || !site)
		return 0;
	if (site->type != EV_USDT_PROBE && site->type != EV_USER_VALUE) {
		__u64 last = --scratch->head.args;

		opaque(last);
		pointer = scratch->word[last % 16];
	}
	record_instruction(scratch, ip, ZONE_USER);
	if (site->type == EV_USDT_PROBE)
		size = copy_name_and_texts(scratch, site);
	else if (site->type == EV_USER_DATA)
		size = copy_array(scratch, pointer);
	else if (site->type != EV_USER_VALUE)
		size = copy_text(scratch, pointer);
	return emit(scratch, size, ZONE_USER);
}

static __always_inline int on_user_site(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs), ip = ip_of(regs);
	struct thread *thread = probed_thread(cookie, ZONE_USER, control.costs.trap_ns);
	struct site_description *site = thread ? site_described(cookie) : NULL;

	if (!thread || !site)
		return 0;
	struct scratch *scratch = thread_record(thread, site->type, site->count);

	for (int i = 0; i < RECORD_MAX_ARGS && i < site->count; i++)
		scratch->word[i] = argument_value(scratch, &site->arguments[i], ip - site->address);
	emit_user_event(scratch, site, ip);
	return hit_end(thread, ZONE_USER);
}

UPROBE_PROGRAMS_IN("uprobe.s", user_site, on_user_site)
