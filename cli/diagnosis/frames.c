#include "cli/diagnosis/frames.h"

#include "cli/model/known_frames.h"

/* With more library frames than this on top, the library is the program, as with an interpreter behind a small main. */
#define MOST_LIBRARY_FRAMES 12

static const struct image *image_of(const struct report *report, const struct frame_name *frame)
{
	const struct location *location = dictionary_location(report->input->dictionary, frame->location);

	return location ? dictionary_image(report->input->dictionary, location->image) : NULL;
}

bool frame_is_libc(const struct report *report, struct stack_names names, uint32_t index)
{
	return location_is_libc(report->input->dictionary, names.details[index]->location);
}

static bool is_system_library(const struct image *image)
{
	return image && image->path && (starts_with(image->path, "/usr/lib") || starts_with(image->path, "/lib")) &&
	       strstr(strrchr(image->path, '/'), ".so") && starts_with(strrchr(image->path, '/'), "/l");
}

/* These are compiled into the program. A C++ template's name may begin with its return type. */
static bool is_standard_library(const char *function)
{
	static const char *const prefixes[] = {"std::",           "__gnu_cxx::", "core::",   "alloc::",
					       "hashbrown::",     "runtime.",    "syscall.", "operator new",
					       "operator delete", "__rust_"};
	size_t head = strcspn(function, "<(");
	const char *space = memrchr(function, ' ', head);
	const char *name = function + (function[0] == '<');

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]) || (space && starts_with(space + 1, prefixes[i])))
			return true;
	return false;
}

bool frame_is_own(const struct report *report, struct stack_names names, uint32_t index)
{
	const struct frame_name *frame = names.details[index];

	if (!frame->location || frame->kind == FRAME_KIND_KERNEL || frame_is_libc(report, names, index))
		return false;
	return !is_system_library(image_of(report, frame)) && !is_standard_library(frame->function) &&
	       !strstr(frame->function, "@plt") && !streq(frame->function, "_start");
}

uint32_t frames_first_own(const struct report *report, struct stack_names names)
{
	uint32_t first = stack_names_in_kernel(names), outside_libc = first, library_frames = 0;

	while (outside_libc < names.count && frame_is_libc(report, names, outside_libc))
		outside_libc++;
	for (uint32_t i = outside_libc; i < names.count && library_frames <= MOST_LIBRARY_FRAMES; i++) {
		if (frame_is_own(report, names, i))
			return i;
		library_frames +=
			!frame_is_libc(report, names, i) && is_system_library(image_of(report, names.details[i]));
	}
	if (outside_libc < names.count && names.details[outside_libc]->location)
		return outside_libc;
	return first < names.count ? first : 0;
}

bool name_has_any(const char *name, const char *const *words)
{
	for (; *words; words++)
		if (strcasestr(name, *words))
			return true;
	return false;
}

static uint32_t first_of_interest(const struct report *report, struct stack_names names)
{
	return MAX(frames_first_own(report, names), known_frames_on_top(names));
}

const char *site_function(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	if (names.count == 0)
		return NULL;
	uint32_t first = first_of_interest(report, names);

	for (uint32_t i = first; !names.details[first]->has_symbol && i < names.count; i++)
		if (names.details[i]->has_symbol && frame_is_own(report, names, i))
			return names.details[i]->function;
	return names.details[first]->function;
}

bool site_has_own_frame(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	return names.count > 0 && frame_is_own(report, names, frames_first_own(report, names));
}

bool site_has_function(const struct report *report, uint32_t site, const char *function)
{
	struct stack_names names = site_frames(report, site);

	for (uint32_t i = 0; function && i < names.count; i++)
		if (streq(names.details[i]->function, function))
			return true;
	return false;
}

enum kernel_work site_kernel_work(const struct report *report, uint32_t site)
{
	/* Parts of names, because the kernel's prefixes and suffixes change between versions. */
	static const char *const paging[] = {
		"try_to_free_", "shrink_node", "do_swap_page", "filemap_fault", "handle_over_high",
		"compact_zone", NULL};
	static const char *const disk[] = {"fsync", "fdatasync", "_dio_", "submit_bio", "direct_IO", NULL};
	static const char *const network[] = {"sock_", "tcp_",     "udp_",     "unix_stream", "unix_dgram", "inet_",
					      "epoll", "sys_send", "sys_recv", "sys_accept",  "sys_poll",   NULL};
	struct stack_names names = site_frames(report, site);
	uint32_t count = stack_names_in_kernel(names);
	enum kernel_work work = count > 0 ? KERNEL_OTHER : KERNEL_NONE;

	/* The outermost frame that tells wins: reclaim and a fault both end in the block layer. */
	for (uint32_t i = 0; i < count; i++) {
		const char *function = names.details[i]->function;

		if (name_has_any(function, paging))
			work = KERNEL_PAGING;
		else if (name_has_any(function, disk))
			work = KERNEL_DISK;
		else if (name_has_any(function, network))
			work = KERNEL_NETWORK;
	}
	return work;
}

static uint32_t next_named(struct stack_names names, uint32_t from, uint32_t past)
{
	while (from < past && !names.details[from]->has_symbol)
		from++;
	return from;
}

char *site_text_from(const struct report *report, uint32_t site, uint32_t first)
{
	struct stack_names names = site_frames(report, site);
	struct out text = OUT_TO_MEMORY;
	uint32_t past = names.count, at = first;

	while (past > first && !frame_is_own(report, names, past - 1))
		past--;
	if (past == first || (names.locations && names.locations->incomplete))
		past = names.count;
	for (uint32_t shown = 0; at < past && shown < FINDING_FRAMES; shown++, at++) {
		uint32_t named = shown > 0 ? next_named(names, at, past) : at;

		/* In a stripped program, the few frames that have names say more than the addresses between them. */
		if (named > at && named < past) {
			out_printf(&text, " < (%u more)", named - at);
			at = named;
			shown++;
		}
		_free_ char *frame = frame_text(names.details[at]);

		out_printf(&text, "%s%s", text.used ? " < " : "", frame);
	}
	if (at < past)
		out_text(&text, " < ...");
	return out_take(&text);
}

char *site_own_text(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint32_t first = names.count > 0 ? first_of_interest(report, names) : 0;

	/* The library function that the program called says what it asked for. */
	if (first > 0 && first > known_frames_on_top(names) && names.details[first - 1]->has_symbol &&
	    is_system_library(image_of(report, names.details[first - 1])) && !frame_is_libc(report, names, first - 1))
		first--;
	return site_text_from(report, site, first);
}
