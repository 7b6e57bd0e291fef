#include "cli/export/html/chain.h"

#include <ctype.h>

#include "cli/diagnosis/diagnosis.h"
#include "cli/export/html/frames.h"
#include "cli/export/html/shrink.h"
#include "cli/export/html/state.h"
#include "cli/model/known_frames.h"

#define MAX_CHILDREN 64
#define SHOWN_CHILDREN 3
#define MIN_BRANCH_SHARE 0.1
/* A thread with this much of a party's time is named in its place, and so is a function with this much of running. */
#define DOMINANT_SHARE 0.9
#define HOT_SHARE 0.6

uint64_t chain_key(const struct doing *doing)
{
	const struct object *futex = doing->cause.object;
	bool is_named = doing->resource && doing->class != WAIT_SLEEP && doing->class != WAIT_CHILD;

	if (doing->class == WAIT_NONE || doing->class == WAIT_NO_CPU)
		return doing->class;
	if (futex)
		return hash_mix(hash_mix(0, WAIT_CLASS_COUNT), (futex->merged_into ?: futex)->index);
	if (doing->known && doing->class == WAIT_LOCK)
		return hash_text(doing->class, doing->known->name);
	return is_named ? hash_text(doing->class, doing->resource->name)
			: hash_mix(hash_mix(0, doing->class), doing->stack);
}

/* The threads of a pool differ at most in a number. */
static uint64_t party_key(const struct party *party)
{
	if (!party->thread)
		return hash_mix(1, party->pid ?: party->tid);
	uint64_t hash = hash_text(2, party->thread->process->name);

	for (const char *at = party->thread->name; *at; at++)
		if (!isdigit((unsigned char)*at))
			hash = hash_mix(hash, (uint8_t)*at);
	return hash;
}

static bool is_same_node(const struct chain_node *a, const struct chain_node *b)
{
	return a->key == b->key && a->place == b->place;
}

static struct chain_node *add_child(struct chain_node *parent, const struct chain_node *wanted, uint64_t ns)
{
	size_t at = 0;

	if (!parent)
		return NULL;
	while (at < parent->children.count && !is_same_node(&parent->children.items[at], wanted))
		at++;
	if (at == MAX_CHILDREN)
		return NULL;
	if (at == parent->children.count)
		vec_push(&parent->children, *wanted);
	parent->children.items[at].ns += ns;
	return &parent->children.items[at];
}

struct chain_node *chain_add_party(struct chain_node *parent, const struct party *party, uint64_t ns)
{
	struct chain_node *node =
		add_child(parent, &(struct chain_node){.key = party_key(party), .is_party = true, .party = *party}, ns);

	if (node && party->thread)
		ledger_add(&node->ledger, &(struct ledger_key){.thread = party->thread}, ns, 1);
	return node;
}

struct chain_node *chain_add_doing(struct chain_node *parent, const struct doing *doing, uint64_t ns)
{
	uint64_t place = doing->cause.activity == ACTIVITY_RUNNING ? 0 : doing_hash(0, doing);
	struct chain_node *node =
		add_child(parent, &(struct chain_node){.key = chain_key(doing), .place = place, .doing = *doing}, ns);

	if (node && doing->class == WAIT_NONE && doing->stack)
		profile_add(&node->ledger, doing->stack, ns, 1);
	return node;
}

static void free_node(struct chain_node *node)
{
	VEC_FOREACH(child, &node->children)
		free_node(child);
	vec_free(&node->children);
	ledger_free(&node->ledger);
	free(node->text);
}

void chain_free(struct chain *chain)
{
	free_node(&chain->root);
	free_node(&chain->waiters);
}

static int longest_first(const void *left, const void *right)
{
	const struct chain_node *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->key, b->key);
}

static void prune(struct chain_node *node, size_t fewest, uint64_t whole_ns)
{
	vec_sort(&node->children, longest_first);
	while (node->children.count > fewest) {
		struct chain_node *last = &node->children.items[node->children.count - 1];

		if (node->children.count <= SHOWN_CHILDREN && share_of(last->ns, whole_ns) >= MIN_BRANCH_SHARE)
			break;
		free_node(last);
		node->children.count--;
	}
	VEC_FOREACH(child, &node->children)
		prune(child, 0, whole_ns);
}

void chain_prune(struct chain *chain)
{
	prune(&chain->root, 0, chain->root.ns);
	prune(&chain->waiters, 1, chain->root.ns);
}

bool chain_has(const struct chain_node *node, uint64_t key)
{
	VEC_FOREACH(child, &node->children)
		if ((!child->is_party && child->key == key) || chain_has(child, key))
			return true;
	return false;
}

static void write_texts(struct json *json, const char *name, const char *remark)
{
	json_short_string(json, "name", name, NAME_LIMIT_BYTES);
	json_short_string(json, "remark", remark, NAME_LIMIT_BYTES);
}

static void write_threads(struct json *json, const struct ledger *threads)
{
	const struct thread *first = longest_thread(threads);
	bool is_pool = share_of(threads_time(threads, first), threads->ns) < DOMINANT_SHARE && threads->items.count > 1;
	bool has_many_names = false, has_many_processes = false;

	VEC_FOREACH(item, &threads->items) {
		has_many_names |= is_pool && !streq(item->key.thread->name, first->name);
		has_many_processes |= is_pool && item->key.thread->process != first->process;
	}
	_free_ char *pool = xasprintf("%s threads (%s%s)", format_count(threads->items.count).text, first->name,
				      has_many_names ? ", ..." : "");
	_free_ char *process = has_many_processes
				       ? xasprintf("in processes of %s", first->process->name)
				       : xasprintf("in process %s/%u", first->process->name, first->process->pid);
	bool is_main = !is_pool && first->tid == first->process->pid;

	write_texts(json, is_pool ? pool : thread_label(first, 0).text, is_main ? "" : process);
	json_uint(json, "tid", first->tid);
}

static void write_party(const struct report *report, struct json *json, const struct chain_node *node)
{
	const struct process *process =
		model_end_process(report->input->model, &(struct other_end){.pid = node->party.pid});

	if (node->text)
		write_texts(json, node->text, "");
	else if (node->ledger.items.count > 0)
		write_threads(json, &node->ledger);
	else
		write_texts(json, party_label(&node->party).text, process ? "a process" : "not recorded");
}

static char *doing_name(const struct report *report, const struct chain_node *node)
{
	if (node->text)
		return xstrdup(node->text);
	if (node->doing.class == WAIT_NO_CPU)
		return xstrdup("a CPU");
	return node->doing.class == WAIT_SLEEP ? xstrdup("sleep") : doing_text(report, &node->doing);
}

static void write_doing(const struct report *report, struct json *json, const struct chain_node *node)
{
	const struct doing *doing = &node->doing;
	struct hot_function hot = profile_innermost(report, &node->ledger, HOT_SHARE);
	uint32_t site = doing->class == WAIT_NONE ? 0 : report_site(report, doing->stack, 0);
	_free_ char *place = hot.name ? hot_function_text(report, &hot) : site ? site_own_text(report, site) : NULL;
	_free_ char *remark = place ? xasprintf("in %s", place) : xstrdup("");
	_free_ char *name = doing_name(report, node), *object = doing_object(report, doing);

	write_texts(json, name, remark);
	json_uint(json, "state", state_of_class(doing->class));
	json_short_string(json, "object", doing->thread ? object : "", NAME_LIMIT_BYTES);
	json_short_string(json, "function", hot.name ?: site_function(report, site) ?: "", NAME_LIMIT_BYTES);
}

static void write_node(const struct report *report, struct json *json, const char *key, const struct chain_node *node)
{
	json_begin_object(json, key);
	(node->is_party ? write_party : write_doing)(report, json, node);
	json_uint(json, "ns", node->ns);
	json_bool(json, "closes_cycle", node->closes_cycle);
	json_begin_array(json, "children");
	VEC_FOREACH(child, &node->children)
		write_node(report, json, NULL, child);
	json_end_array(json);
	json_end_object(json);
}

void chain_write(const struct report *report, struct json *json, const struct chain *chain)
{
	json_begin_object(json, NULL);
	json_bool(json, "is_deadlock", chain->is_deadlock);
	json_begin_array(json, "waiters");
	VEC_FOREACH(waiter, &chain->waiters.children)
		write_node(report, json, NULL, waiter);
	json_end_array(json);
	write_node(report, json, "root", &chain->root);
	json_end_object(json);
}
