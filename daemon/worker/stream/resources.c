#include "daemon/worker/stream/resources.h"

#include <signal.h>

#define MAX_RESOURCES 16384
/* A child or a pipe is forgotten once nobody has waited for it for this long, if its other ends are gone. */
#define IDLE_NS (30 * NS_PER_SEC)
/* The other ends are looked up again after as long as the resource has been known, within these limits. */
#define SHORTEST_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_PAUSE_NS NS_PER_SEC

void resources_init(struct resources *resources, struct slicer *slicer, struct lookups *lookups)
{
	*resources = (struct resources){
		.slicer = slicer, .lookups = lookups, .by_key = MAP_OF(struct traced_resource *), .slice = 1};
}

static void resource_free(struct traced_resource *resource)
{
	free(resource->name.name);
	free(resource->name.address);
	vec_free(&resource->ends);
	free(resource);
}

void resources_clear(struct resources *resources)
{
	MAP_FOREACH(struct traced_resource *, resource, &resources->by_key)
		resource_free(*resource);
	map_free(&resources->by_key);
}

struct traced_resource *resources_get(const struct resources *resources, uint64_t key)
{
	struct traced_resource **resource = key ? map_get(&resources->by_key, key) : NULL;

	return resource ? *resource : NULL;
}

static int by_latest_use(const void *left, const void *right)
{
	const struct traced_resource *const *a = left, *const *b = right;

	return COMPARE((*b)->use, (*a)->use);
}

static void forget(struct resources *resources, struct traced_resource *resource)
{
	map_remove(&resources->by_key, resource->facts.key);
	resource_free(resource);
}

static void forget_older_half(struct resources *resources)
{
	VEC(struct traced_resource *) all = {};

	MAP_FOREACH(struct traced_resource *, resource, &resources->by_key)
		vec_push(&all, *resource);
	vec_sort(&all, by_latest_use);
	for (size_t i = all.count / 2; i < all.count; i++)
		forget(resources, all.items[i]);
	vec_free(&all);
}

/* A quota or a limit can be changed, and a socket is connected only after it has begun to wait for that. */
static bool has_changed(const struct resource_facts *old, const struct resource_facts *new)
{
	return old->amount != new->amount || old->period_us != new->period_us ||
	       (old->traits & ~RESOURCE_BY_LISTENER) != new->traits || old->form != new->form;
}

struct traced_resource *resources_see(struct resources *resources, const struct resource_facts *facts,
				      const struct record *record)
{
	struct traced_resource *resource = resources_get(resources, facts->key);

	if (!resource) {
		if (resources->by_key.count >= MAX_RESOURCES)
			forget_older_half(resources);
		resource = xcalloc(1, sizeof(*resource));
		resource->id = ++resources->last_id;
		resource->first_ns = resources->slicer->now_ns;
		*(struct traced_resource **)map_put(&resources->by_key, facts->key, NULL) = resource;
	}
	if (!resource->name.name || has_changed(&resource->facts, facts)) {
		free(resource->name.name);
		free(resource->name.address);
		resource->name = resource_name_of(facts, record);
		resource->facts = *facts;
		resource->slice = 0;
	}
	resources_refresh(resources, resource, false);
	return resource;
}

void resources_refresh(struct resources *resources, struct traced_resource *resource, bool now)
{
	const struct resource_facts *facts = &resource->facts;
	/* Everybody who has a timerfd or its kin can only wait for it too. */
	bool has_ends =
		facts->end_keys[END_PEER] && (facts->form != FORM_PSEUDO || resource->name.kind == RESOURCE_EVENTFD);

	resource->use = ++resources->uses;
	resource->used_ns = resources->slicer->now_ns;
	if (!resources->lookups || !has_ends || resource->asked ||
	    (!now && resources->slicer->now_ns < resource->next_lookup_ns))
		return;
	uint64_t keys[END_KEY_COUNT];

	memcpy(keys, facts->end_keys, sizeof(keys));
	resource->asked = lookups_ask(resources->lookups, facts->key, keys);
}

static void emit_definition(struct resources *resources, const struct traced_resource *resource)
{
	const struct resource_facts *facts = &resource->facts;

	slicer_emit(resources->slicer,
		    (struct entry){ENTRY_OF(RESOURCE, .resource = resource->id, .kind = resource->name.kind,
					    .traits = facts->traits, .number = facts->number, .amount = facts->amount,
					    .period = facts->period_us * NS_PER_US),
				   .data = {bytes_of(resource->name.name), bytes_of(resource->name.address)},
				   .data_count = *resource->name.address ? 2 : 1});
}

static void emit_ends(struct resources *resources, const struct traced_resource *resource)
{
	if (resource->ends.count == 0)
		slicer_emit(resources->slicer, (struct entry){ENTRY_OF(OTHER_END, .resource = resource->id)});
	for (size_t i = 0; i < resource->ends.count; i++)
		slicer_emit(resources->slicer,
			    (struct entry){ENTRY_OF(OTHER_END, .resource = resource->id, .index = i,
						    .count = resource->end_count, .pid = resource->ends.items[i].pid),
					   TEXT(resource->ends.items[i].name)});
}

uint64_t resources_use(struct resources *resources, struct traced_resource *resource)
{
	if (!resource)
		return 0;
	if (resource->slice != resources->slice) {
		resource->slice = resources->slice;
		emit_definition(resources, resource);
		if (resource->looked_up)
			emit_ends(resources, resource);
	}
	return resource->id;
}

static bool has_same_ends(const struct traced_resource *resource, const struct lookup *answer)
{
	if (resource->end_count != answer->count)
		return false;
	for (size_t i = 0; i < answer->ends.count; i++)
		if (resource->ends.items[i].pid != answer->ends.items[i].pid ||
		    !streq(resource->ends.items[i].name, answer->ends.items[i].name))
			return false;
	return true;
}

/* Once a connection is closed nobody is found, or only the listener. What was known of it is then the better answer. */
static bool is_news(const struct traced_resource *resource, const struct lookup *answer)
{
	bool was_by_listener = resource->facts.traits & RESOURCE_BY_LISTENER;

	if (!resource->looked_up)
		return true;
	if (answer->count == 0 || (answer->by_listener && !was_by_listener && resource->end_count > 0))
		return false;
	return answer->by_listener != was_by_listener || !has_same_ends(resource, answer);
}

static void learn(struct resources *resources, struct traced_resource *resource, struct lookup *answer)
{
	bool was_defined = resource->slice != 0;

	vec_free(&resource->ends);
	VEC_FOREACH(end, &answer->ends)
		vec_push(&resource->ends, *end);
	resource->end_count = answer->count;
	resource->looked_up = true;
	resource->facts.traits &= ~RESOURCE_BY_LISTENER;
	resource->facts.traits |= answer->by_listener ? RESOURCE_BY_LISTENER : 0;
	resource->slice = 0;
	if (was_defined)
		resources_use(resources, resource);
}

bool resources_take_answer(struct resources *resources, uint64_t until_ns, struct traced_resource **answered,
			   uint64_t *found_ns)
{
	uint64_t now_ns = resources->slicer->now_ns;
	struct lookup answer;

	if (!resources->lookups || !lookups_take(resources->lookups, until_ns, &answer))
		return false;
	struct traced_resource *resource = resources_get(resources, answer.resource_key);

	if (resource) {
		resource->asked = false;
		resource->next_lookup_ns =
			now_ns + MIN(MAX(now_ns - resource->first_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
		if (is_news(resource, &answer))
			learn(resources, resource, &answer);
	}
	*answered = answer.count > 0 ? resource : NULL;
	*found_ns = answer.time_ns;
	vec_free(&answer.ends);
	return true;
}

static bool is_over(const struct resources *resources, const struct traced_resource *resource)
{
	const struct resource_facts *facts = &resource->facts;
	bool is_one_child = facts->kind == RESOURCE_CHILD && facts->number;
	bool is_unnamed_pipe = facts->kind == RESOURCE_PIPE && facts->form == FORM_UNNAMED;

	if (!(is_one_child || is_unnamed_pipe) || resources->slicer->now_ns < resource->used_ns + IDLE_NS)
		return false;
	VEC_FOREACH(end, &resource->ends)
		if (kill((pid_t)end->pid, 0) == 0 || errno != ESRCH)
			return false;
	return true;
}

void resources_begin_slice(struct resources *resources)
{
	VEC(struct traced_resource *) over = {};

	resources->slice++;
	MAP_FOREACH(struct traced_resource *, resource, &resources->by_key)
		if (is_over(resources, *resource))
			vec_push(&over, *resource);
	VEC_FOREACH(resource, &over)
		forget(resources, *resource);
	vec_free(&over);
}
