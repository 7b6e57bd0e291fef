#include "cli/report/doing.h"

#include <stdio.h>

#include "cli/model/known_frames.h"

struct wait_graph *report_wait_graph(const struct report *report)
{
	struct report_input *input = report->input;

	if (!input->wait_graph)
		input->wait_graph = wait_graph_new(input->model, input->names);
	return input->wait_graph;
}

static char *call_text(const struct report *report, const struct doing *doing)
{
	struct ledger_key key = {.cause = doing->cause, .site = doing->stack};

	/* The resource says why the thread cannot be interrupted. */
	if (doing->resource)
		key.cause.state = THREAD_SLEEPING;
	return report_cause_text(report, &key);
}

/* A timer or a set of descriptors adds nothing to the name of the call. */
static bool has_telling_resource(const struct doing *doing)
{
	const struct resource *resource = doing->resource;

	return resource && resource->name[0] && resource->kind != RESOURCE_TIMER && resource->kind != RESOURCE_POLL &&
	       resource->kind != RESOURCE_SIGNAL && resource->kind != RESOURCE_CHILD;
}

static bool is_named_by_stack(const struct doing *doing)
{
	return doing->known && doing->class != WAIT_IDLE;
}

char *doing_object(const struct report *report, const struct doing *doing)
{
	if (doing->cause.object)
		return object_name_copy(doing->cause.object);
	if (has_telling_resource(doing) && doing->resource->kind == RESOURCE_FILE_LOCK && doing->resource->amount > 0)
		return xasprintf("%s at byte %ju", doing->resource->name, (uintmax_t)doing->resource->amount);
	if (has_telling_resource(doing))
		return xstrdup(doing->resource->name);
	if (is_named_by_stack(doing))
		return xstrdup(doing->known->name);
	return call_text(report, doing);
}

static char *resource_text(const struct report *report, const struct doing *doing)
{
	const struct resource *resource = doing->resource;
	_free_ char *call = call_text(report, doing);

	if (resource->kind == RESOURCE_QUOTA)
		return xasprintf("throttled by the CPU quota of %s", resource->name);
	if (doing->action == ACTION_FAULT)
		return xasprintf("a page fault in %s", resource->name);
	if (doing->action == ACTION_RECLAIM)
		return xasprintf("memory reclaim in %s", resource->name);
	if (resource->kind == RESOURCE_KERNEL_LOCK)
		return xasprintf("%s (%s)", call, resource->name);
	if (doing_is_nagle(doing))
		return xasprintf("%s of %s, held up by Nagle's algorithm and a delayed ACK", call, resource->name);
	if (doing->action == ACTION_WRITE && doing->class == WAIT_PEER)
		return xasprintf("%s to the full %s", call, resource->name);
	return xasprintf("%s of %s", call, resource->name);
}

char *doing_text(const struct report *report, const struct doing *doing)
{
	if (is_named_by_stack(doing) && doing->cause.object)
		return xasprintf("%s %s", doing->known->name, object_name(doing->cause.object));
	if (has_telling_resource(doing))
		return resource_text(report, doing);
	if (is_named_by_stack(doing))
		return xstrdup(doing->known->name);
	return call_text(report, doing);
}

char *doing_with_site(const struct report *report, const struct doing *doing, const char *blocked, uint32_t frames)
{
	_free_ char *text = doing_text(report, doing);
	_free_ char *site = site_text(report, doing->stack, SITE_WITHOUT_LIBC, frames);
	bool is_blocked = doing->cause.activity == ACTIVITY_BLOCKED && doing->class != WAIT_STOPPED;

	return xasprintf("%s%s%s%s", is_blocked ? blocked : "", text, doing->stack ? " in " : "",
			 doing->stack ? site : "");
}

void doing_write(const struct report *report, struct json *json, const struct doing *doing)
{
	_free_ char *reason = call_text(report, doing);
	_free_ char *object = doing_object(report, doing);

	json_text(json, "state", activity_name(doing->cause.activity));
	json_text(json, "reason", doing->class == WAIT_THROTTLED ? "throttled" : reason);
	json_text(json, "class", doing->class == WAIT_NONE ? NULL : wait_class_name(doing->class));
	json_text(json, "object", doing->class == WAIT_NONE ? NULL : object);
	site_write(report, json, doing->stack);
}

struct label party_label(const struct party *party)
{
	struct label label;

	if (!party || party->thread || !party->name[0])
		return thread_label(party ? party->thread : NULL, party ? party->tid ?: party->pid : 0);
	snprintf(label.text, sizeof(label.text), "%s/%u", party->name, party->tid ?: party->pid);
	return label;
}

void party_write(struct json *json, const struct party *party)
{
	if (!party || party->thread) {
		thread_write(json, party ? party->thread : NULL, 0);
		return;
	}
	if (party->tid)
		json_uint(json, "tid", party->tid);
	else
		json_none(json, "tid");
	if (party->pid)
		json_uint(json, "pid", party->pid);
	json_text(json, "thread", party->name[0] ? party->name : NULL);
}

share_list report_shares(const struct report *report, const struct shares *shares)
{
	_cleanup_(shares_free) struct shares by_site = {0};

	MAP_FOREACH(struct share, item, &shares->items) {
		struct share share = *item;

		share.wake_stack = report_site(report, share.wake_stack, 0);
		share.doing.stack = report_site(report, share.doing.stack, 0);
		share.root.stack = report_site(report, share.root.stack, 0);
		/* The first waits on a pipe or socket are over before its other end has been looked up. */
		if (!share.root_other && share.root.resource && !share.doing.thread)
			share.other = share.root_other = wait_graph_end_of(report_wait_graph(report), &share.root);
		shares_add(&by_site, &share);
	}
	return shares_settle(&by_site);
}

void report_note_thinned(struct report *report)
{
	report_note(report, "The other ends of some waits did very many different things. The shortest of those are "
			    "shown without their lock or stack; totals are exact.");
}
