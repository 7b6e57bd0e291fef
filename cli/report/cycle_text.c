#include "cli/report/cycle_text.h"

#include "proto/events.h"

#define FRAMES 8
#define BEHIND_SHOWN 12

enum link {
	LINK_MUTEX,
	LINK_LOCK,
	LINK_FILE_LOCK,
	LINK_PIPE,
	LINK_SOCKET,
	LINK_CHILD,
	LINK_JOIN,
	LINK_COUNT,
};

static enum link link_of(const struct blocked_thread *member)
{
	if (member->doing.cause.kind == LOCK_JOIN)
		return LINK_JOIN;
	if (member->object)
		return member->doing.cause.kind == LOCK_MUTEX ? LINK_MUTEX : LINK_LOCK;
	switch (member->doing.resource->kind) {
	case RESOURCE_FILE_LOCK:
		return LINK_FILE_LOCK;
	case RESOURCE_PIPE:
		return LINK_PIPE;
	case RESOURCE_CHILD:
		return LINK_CHILD;
	default:
		return LINK_SOCKET;
	}
}

static bool is_lock(const struct blocked_thread *member)
{
	return link_of(member) <= LINK_FILE_LOCK;
}

static char *waited_for(const struct report *report, const struct blocked_thread *blocked)
{
	return blocked->object ? object_name_copy(blocked->object) : doing_object(report, &blocked->doing);
}

/* The function of the C library that a signal interrupted, "the C library" if it has no name, or NULL. */
static const char *interrupted_function(const struct report *report, uint32_t stack)
{
	struct stack_names names = site_frames(report, stack);
	const struct frame_name *called = NULL;
	uint32_t at = 0;

	while (at < names.count && !streq(names.details[at]->function, FRAME_SIGNAL))
		at++;
	while (++at < names.count && location_is_libc(report->input->dictionary, names.details[at]->location))
		called = names.details[at];
	if (!called)
		return NULL;
	return called->has_symbol ? called->function : "the C library";
}

static char *dead_holder_title(const struct cycle *cycle)
{
	const struct blocked_thread *first = &cycle->members.items[0];
	size_t count = cycle->members.count;
	const char *wait = count == 1 ? " waits" : "s wait";

	if (!first->dead_owner)
		return xasprintf("%zu thread%s for the C library's lock %s, whose holder has exited or was left behind "
				 "by a fork.",
				 count, wait, object_name(first->object));
	if (!cycle->seen_to_exit)
		return xasprintf("%zu thread%s for %s, whose holder %u has exited or was left behind by a fork.", count,
				 wait, object_name(first->object), first->dead_owner);
	return xasprintf("thread %u exited while holding %s, and %zu thread%s for it.", first->dead_owner,
			 object_name(first->object), count, wait);
}

static char *self_title(const struct report *report, const struct blocked_thread *member)
{
	_free_ char *name = waited_for(report, member);
	const char *interrupted = interrupted_function(report, member->doing.stack);

	if (member->is_deduced && interrupted)
		return xasprintf(
			"a signal handler waits for the C library's lock %s, which its own thread holds in %s.", name,
			interrupted);
	if (is_lock(member))
		return xasprintf("a thread waits for %s, which it holds itself.", name);
	return xasprintf("a thread waits for %s, whose other end only it has.", name);
}

static size_t count_processes(const struct cycle *cycle)
{
	_cleanup_(map_free) struct map seen = {0};

	VEC_FOREACH(member, &cycle->members)
		map_put(&seen, member->doing.thread->process->index, NULL);
	return seen.count;
}

char *cycle_title(const struct report *report, const struct cycle *cycle)
{
	static const char *const words[LINK_JOIN][2] = {
		[LINK_MUTEX] = {"1 mutex", "mutexes"},
		[LINK_LOCK] = {"1 lock", "locks"},
		[LINK_FILE_LOCK] = {"a file lock", "file locks"},
		[LINK_PIPE] = {"a pipe", "pipes"},
		[LINK_SOCKET] = {"a socket", "sockets"},
		[LINK_CHILD] = {"a wait for a child", "waits for a child"},
	};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	size_t links[LINK_COUNT] = {0}, count = cycle->members.count, kinds = 0, processes = count_processes(cycle);

	if (cycle_has_dead_holder(cycle))
		return dead_holder_title(cycle);
	VEC_FOREACH(member, &cycle->members)
		links[link_of(member)]++;
	if (links[LINK_JOIN] == count)
		return xasprintf("%zu threads join each other.", count);
	if (count == 1)
		return self_title(report, &cycle->members.items[0]);
	if (links[LINK_LOCK] > 0)
		links[LINK_LOCK] += TAKE(links[LINK_MUTEX], 0);
	for (size_t link = 0; link < LINK_JOIN; link++)
		kinds += links[link] > 0;
	if (processes == count)
		out_printf(&text, "%zu processes", count);
	else
		out_printf(&text, "%zu threads", count);
	for (size_t link = 0, shown = 0; link < LINK_JOIN; link++) {
		if (links[link] == 0)
			continue;
		shown++;
		out_text(&text, shown > 1 && shown == kinds ? " and " : ", ");
		if (links[link] == 1)
			out_text(&text, words[link][0]);
		else
			out_printf(&text, "%zu %s", links[link], words[link][1]);
	}
	out_char(&text, '.');
	return out_take(&text);
}

static char *channel_wait_text(const struct blocked_thread *member)
{
	const struct resource *resource = member->doing.resource;
	bool writes = member->doing.action == ACTION_WRITE;
	const char *role = writes ? "reader" : "writer";
	struct label other = party_label(member->other);

	if (resource->ends.count > 1)
		return xasprintf("waits to %s %s, whose %ss are all stuck, such as %s,",
				 writes ? "write to the full" : "read", resource->name, role, other.text);
	return xasprintf("waits to %s %s, whose only %s is %s,", writes ? "write to the full" : "read", resource->name,
			 role, other.text);
}

static char *wait_text(const struct report *report, const struct blocked_thread *member)
{
	_free_ char *name = waited_for(report, member);

	switch (link_of(member)) {
	case LINK_JOIN:
		return xasprintf("joins %u", member->other->tid);
	case LINK_CHILD:
		return xasprintf("waits for its child %u to exit,", member->other->pid);
	case LINK_PIPE:
	case LINK_SOCKET:
		return channel_wait_text(member);
	default:
		return xasprintf("waits for %s", name);
	}
}

/* The member before it waits for what it holds, if that is a lock. */
static const struct blocked_thread *waiter_for(const struct cycle *cycle, size_t at)
{
	const struct blocked_thread *before = &cycle->members.items[(at ?: cycle->members.count) - 1];

	return !cycle_has_dead_holder(cycle) && is_lock(before) ? before : NULL;
}

char *cycle_member_text(const struct report *report, const struct cycle *cycle, size_t at)
{
	const struct blocked_thread *member = &cycle->members.items[at], *waiter = waiter_for(cycle, at);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	_free_ char *site = site_text(report, member->doing.stack, SITE_WITHOUT_LIBC, FRAMES);
	_free_ char *held = waiter ? waited_for(report, waiter) : NULL;
	_free_ char *waits = wait_text(report, member);

	out_printf(&text, "%s ", thread_label(member->doing.thread, 0).text);
	if (held)
		out_printf(&text, "holds %s, ", held);
	if (member->doing.stack)
		out_printf(&text, "%s in %s", waits, site);
	else
		out_printf(&text, "%.*s", (int)(strlen(waits) - (waits[strlen(waits) - 1] == ',')), waits);
	return out_take(&text);
}

char *cycle_behind_text(const struct report *report, const struct cycle *cycle)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (cycle->behind.count == 0)
		return NULL;
	for (size_t at = 0; at < MIN(cycle->behind.count, BEHIND_SHOWN); at++) {
		const struct blocked_thread *stuck = &cycle->behind.items[at];
		_free_ char *name = waited_for(report, stuck);

		out_printf(&text, "%s%s ", at ? ", " : "", thread_label(stuck->doing.thread, 0).text);
		if (link_of(stuck) == LINK_JOIN)
			out_printf(&text, "(joining %u)", stuck->other->tid);
		else if (link_of(stuck) == LINK_CHILD)
			out_printf(&text, "(waiting for its child %u)", stuck->other->pid);
		else
			out_printf(&text, "(%s)", name);
	}
	if (cycle->behind.count > BEHIND_SHOWN)
		out_printf(&text, " and %zu more (--json)", cycle->behind.count - BEHIND_SHOWN);
	return out_take(&text);
}

static const char *kind_of(const struct blocked_thread *blocked)
{
	if (blocked->object)
		return arg_value_name(ARG_LOCK_KIND, blocked->doing.cause.kind);
	return blocked->doing.resource ? arg_value_name(ARG_RESOURCE_KIND, blocked->doing.resource->kind) : "syscall";
}

void blocked_write(const struct report *report, struct json *json, const char *key,
		   const struct blocked_thread *blocked, const struct blocked_thread *held)
{
	_free_ char *name = waited_for(report, blocked);
	_free_ char *held_name = held ? waited_for(report, held) : NULL;
	uint32_t holder_tid = blocked->other ? blocked->other->tid : 0;

	json_begin_object(json, key);
	thread_write(json, blocked->doing.thread, 0);
	if (held)
		json_text(json, "holds", held_name);
	json_text(json, "waits_for", name);
	if (blocked->object)
		json_hex(json, "address", blocked->object->address);
	json_text(json, "kind", kind_of(blocked));
	json_text(json, "class", wait_class_name(blocked->doing.class));
	if (holder_tid)
		json_uint(json, "holder", holder_tid);
	if (blocked->other) {
		json_begin_object(json, "other_end");
		party_write(json, blocked->other);
		json_end_object(json);
	}
	json_uint(json, "wait_ns", blocked->wait_ns);
	json_bool(json, "began_earlier", blocked->longer);
	site_write(report, json, blocked->doing.stack);
	json_end_object(json);
}

void cycle_write(const struct report *report, struct json *json, const struct cycle *cycle)
{
	json_text(json, "kind", cycle_has_dead_holder(cycle) ? "dead-holder" : "cycle");
	if (cycle->members.items[0].dead_owner)
		json_uint(json, "dead_holder", cycle->members.items[0].dead_owner);
	json_begin_array(json, "threads");
	for (size_t at = 0; at < cycle->members.count; at++)
		blocked_write(report, json, NULL, &cycle->members.items[at], waiter_for(cycle, at));
	json_end_array(json);
	json_begin_array(json, "stuck_behind");
	VEC_FOREACH(stuck, &cycle->behind)
		blocked_write(report, json, NULL, stuck, NULL);
	json_end_array(json);
}
