#include "tests/harness/fleet_captures.h"

#include <math.h>
#include <time.h>

#include "proto/events.h"
#include "tests/harness/synthetic.h"

#define PID 100

static void free_capture(void *capture)
{
	synthetic_free(capture);
}

static void add_program(struct synthetic *capture, const struct fleet_plan *plan)
{
	const char *name = plan->program ?: "app", *path = fmt("/usr/bin/%s", name);
	uint32_t image = dictionary_add_image(builder_dictionary(capture->builder),
					      &(struct image){.path = path, .build_id = bytes_of(plan->build_id)});

	synthetic_process(capture, 0, PID, name);
	synthetic_add(capture,
		      ENTRY(0, PID, NAMED(IMAGE_LOAD, .image = image, .low = 0x1000, .high = 0x2000), TEXT(path)));
}

const char *fleet_capture_of(const struct fleet_plan *plan)
{
	static uint64_t serial;
	struct trace_info info = {.uid = ++serial,
				  .id = trace_id_random(),
				  .target = "app 100",
				  .cpu_count = 4,
				  .realtime_ns = clock_ns(CLOCK_REALTIME) - plan->age_s * NS_PER_SEC};
	uint64_t now_ns = 0;

	snprintf(info.name, sizeof(info.name), "night-%ju", (uintmax_t)serial);
	snprintf(info.host, sizeof(info.host), "%s", plan->host ?: "web1");
	snprintf(info.unit, sizeof(info.unit), "%s", plan->unit ?: "");
	struct synthetic *capture = at_test_end(free_capture, synthetic_new_with(&info));

	synthetic_zones(capture, ZONES_OF_WAITS | (plan->lacks_profile ? 0 : ZONE_BIT(ZONE_PROFILE)));
	add_program(capture, plan);
	for (size_t i = 0; i < ARRAY_SIZE(plan->work) && plan->work[i].stack; i++) {
		uint32_t stack = synthetic_stack(capture, plan->work[i].stack);

		for (unsigned n = 0; n < plan->work[i].samples; n++)
			synthetic_add(capture, ENTRY(now_ns += SAMPLE_NS, PID, NAMED(CPU_SAMPLE, .period = SAMPLE_NS),
						     .stack = stack));
	}
	if (plan->profiled_seconds)
		synthetic_add(capture, ENTRY(plan->profiled_seconds * NS_PER_SEC, 0,
					     NAMED(ZONE_STATE, .zone = ZONE_PROFILE, .state = ZONE_SHED)));
	capture->end_ns = (plan->seconds ?: 10) * NS_PER_SEC;
	return synthetic_finish(capture);
}

json_t *find_row(json_t *answer, const char *key, const char *text)
{
	json_t *row;

	for (size_t i = 0; (row = json_array_get(json_at(answer, "rows"), i)); i++)
		if (streq(json_string_value(json_at(row, key)) ?: "", text))
			return row;
	return NULL;
}

double json_number_at(json_t *root, const char *path)
{
	json_t *value = json_at(root, path);

	check(json_is_number(value), "%s is no number", path);
	return json_number_value(value);
}

void assert_near(double value, double expected, const char *what)
{
	check(fabs(value - expected) <= fabs(expected) / 100, "%s is %g, and not %g", what, value, expected);
}
