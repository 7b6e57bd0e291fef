/* Which resources a worker remembers. */
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/worker/stream/resources.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct traced_resource *see(struct resources *resources, uint64_t key, enum resource_kind kind, pid_t end)
{
	struct resource_facts facts = {.key = key, .kind = kind, .form = FORM_UNNAMED, .number = key};
	struct traced_resource *resource = resources_see(resources, &facts, &(struct record){});

	if (end)
		vec_push(&resource->ends, (struct found_end){.pid = end});
	return resource;
}

static pid_t ended_child(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
	return child;
}

static void only_children_and_pipes_that_are_long_gone_are_forgotten(void **state)
{
	enum {
		ENDED_CHILD = 1,
		CLOSED_PIPE,
		LIVE_CHILD,
		OPEN_PIPE,
		AWAITED_PIPE,
		DISK
	};
	struct slicer slicer = {};
	struct resources resources;

	resources_init(&resources, &slicer, NULL);
	see(&resources, ENDED_CHILD, RESOURCE_CHILD, ended_child());
	see(&resources, CLOSED_PIPE, RESOURCE_PIPE, 0);
	see(&resources, LIVE_CHILD, RESOURCE_CHILD, getpid());
	see(&resources, OPEN_PIPE, RESOURCE_PIPE, getpid());
	see(&resources, DISK, RESOURCE_DISK, 0);
	struct traced_resource *awaited = see(&resources, AWAITED_PIPE, RESOURCE_PIPE, 0);

	slicer.now_ns = 10 * NS_PER_SEC;
	resources_begin_slice(&resources);
	assert_int_equal(resources.by_key.count, DISK);

	slicer.now_ns = 100 * NS_PER_SEC;
	resources_refresh(&resources, awaited, false);
	resources_begin_slice(&resources);
	for (uint64_t key = ENDED_CHILD; key <= DISK; key++)
		assert_int_equal(resources_get(&resources, key) != NULL, key >= LIVE_CHILD);
	resources_clear(&resources);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(only_children_and_pipes_that_are_long_gone_are_forgotten)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
