#include "cli/diagnosis/frames.h"

#include "cli/model/cause.h"
#include "cli/model/known_frames.h"

bool name_has_any(const char *name, const char *const *words)
{
	for (; *words; words++)
		if (strcasestr(name, *words))
			return true;
	return false;
}

static uint32_t first_of_interest(struct stack_names names)
{
	return MAX(stack_lead(names), known_frames_on_top(names));
}

static bool is_named_library(const struct frame_name *frame)
{
	return frame->has_symbol && (frame->role == ROLE_LIBRARY || frame->role == ROLE_PACKAGE) &&
	       !streq(frame->function, FRAME_SIGNAL);
}

/* The index of the named function of a library that this frame of the program's own calls, or else its own. */
static uint32_t frames_called_library(struct stack_names names, uint32_t frame)
{
	return frame > 0 && names.details[frame]->role == ROLE_OWN && is_named_library(names.details[frame - 1])
		       ? frame - 1
		       : frame;
}

uint32_t frames_nearest_named(struct stack_names names, uint32_t frame)
{
	const struct frame_name *unnamed = names.details[frame];

	if (unnamed->has_symbol)
		return frame;
	for (uint32_t i = frame; i < names.count; i++)
		if (names.details[i]->has_symbol &&
		    (frame_is_own(names, i) || (unnamed->role != ROLE_LIBC && names.details[i]->role == unnamed->role)))
			return i;
	return frames_called_library(names, frame);
}

const char *site_function(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	return names.count > 0 ? names.details[frames_nearest_named(names, first_of_interest(names))]->function : NULL;
}

bool site_has_own_frame(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	return names.count > 0 && frame_is_own(names, stack_lead(names));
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

char *site_text_from(const struct report *report, uint32_t site, uint32_t first)
{
	struct stack_names names = site_frames(report, site);
	struct stack_view view = {.first = first, .end = names.count, .limit = FINDING_FRAMES, .prefers_names = true};

	if (report->input->options->full && names.count > 0)
		return site_text_at(report, site, first, FINDING_FRAMES);
	if (names.locations && !names.locations->incomplete)
		view.end = depth_without_start(report->input->dictionary, names.locations, first);
	view.end = stack_end_before_start(names, first, view.end);
	while (view.end > first && !frame_is_own(names, view.end - 1))
		view.end--;
	if (view.end == first || (names.locations && names.locations->incomplete))
		view.end = names.count;
	return stack_view_text(names, view);
}

char *site_own_text(const struct report *report, uint32_t site)
{
	struct stack_names names = site_frames(report, site);
	uint32_t first = names.count > 0 ? first_of_interest(names) : 0;

	/* The library function that the program called says what it asked for. */
	if (first > known_frames_on_top(names))
		first = frames_called_library(names, first);
	return site_text_from(report, site, first);
}
