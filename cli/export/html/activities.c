#include "cli/export/html/activities.h"

#include "cli/diagnosis/frames.h"
#include "cli/export/callpath.h"
#include "cli/export/html/frames.h"
#include "cli/export/html/shrink.h"

#define TEXTS_BUDGET_BYTES (500 * KIB)
#define STACKS_BUDGET_BYTES (700 * KIB)
#define MAX_FRAMES 96

/* A JSON array that is being written, and the numbers of its items by a key. */
struct list {
	struct out text;
	struct json json;
	struct map numbers;
};

struct activities {
	const struct report *report;
	struct list activities, texts, stacks, frames;
};

static void list_start(struct list *list, const char *nothing)
{
	list->text = OUT_TO_MEMORY;
	list->json = (struct json){.out = &list->text, .for_html = true};
	list->numbers = MAP_OF(uint32_t);
	json_begin_array(&list->json, NULL);
	json_raw(&list->json, NULL, bytes_of(nothing));
}

static uint32_t list_find(const struct list *list, uint64_t key)
{
	const uint32_t *number = map_get(&list->numbers, key);

	return number ? *number : 0;
}

/* For the item that has just been written. */
static uint32_t list_number(struct list *list, uint64_t key)
{
	uint32_t *number = map_put(&list->numbers, key, NULL);

	*number = list->numbers.count;
	return *number;
}

static void list_write(struct list *list, struct json *json, const char *key)
{
	json_end_array(&list->json);
	json_raw(json, key, bytes_of(out_string(&list->text)));
}

static void list_free(struct list *list)
{
	out_free(&list->text);
	map_free(&list->numbers);
}

struct activities *activities_new(const struct report *report)
{
	struct activities *activities = xcalloc(1, sizeof(*activities));

	activities->report = report;
	list_start(&activities->activities, "[0,0,0]");
	list_start(&activities->texts, "\"\"");
	list_start(&activities->stacks, "[0]");
	list_start(&activities->frames, "[\"...\",\"\",\"\"]");
	return activities;
}

void activities_free(struct activities *activities)
{
	if (!activities)
		return;
	list_free(&activities->activities);
	list_free(&activities->texts);
	list_free(&activities->stacks);
	list_free(&activities->frames);
	free(activities);
}

uint32_t activities_text(struct activities *activities, const char *text)
{
	struct list *texts = &activities->texts;
	uint64_t key = hash_text(0, text);
	uint32_t number = list_find(texts, key);

	if (number || texts->text.used >= TEXTS_BUDGET_BYTES)
		return number;
	json_short_string(&texts->json, NULL, text, NAME_LIMIT_BYTES);
	return list_number(texts, key);
}

static uint32_t frame_number(struct list *frames, const struct frame_name *frame)
{
	uint64_t key = callpath_frame_key(frame);
	uint32_t number = list_find(frames, key);

	if (number)
		return number;
	frame_write(&frames->json, frame);
	return list_number(frames, key);
}

/* A stack is the text of its place in the program's own code, and then its frames. */
static uint32_t stack_number(struct activities *activities, uint32_t site)
{
	struct list *stacks = &activities->stacks;
	uint32_t number = list_find(stacks, site);

	if (!site || number || stacks->text.used + activities->frames.text.used >= STACKS_BUDGET_BYTES)
		return number;
	struct stack_names names = site_frames(activities->report, site);
	_free_ char *place = site_own_text(activities->report, site);

	json_begin_array(&stacks->json, NULL);
	json_uint(&stacks->json, NULL, activities_text(activities, place));
	for (uint32_t i = 0; i < MIN(names.count, MAX_FRAMES); i++)
		json_uint(&stacks->json, NULL, frame_number(&activities->frames, names.details[i]));
	if (names.count > MAX_FRAMES)
		json_uint(&stacks->json, NULL, 0);
	json_end_array(&stacks->json);
	return list_number(stacks, site);
}

uint32_t activities_number(struct activities *activities, const struct doing *doing)
{
	struct list *list = &activities->activities;
	struct doing sited = *doing;

	if (sited.cause.activity == ACTIVITY_UNKNOWN)
		return 0;
	sited.stack = (sited.class == WAIT_NONE ? report_sample_site : report_site)(activities->report, sited.stack, 0);
	uint64_t key = doing_hash(0, &sited);
	uint32_t number = list_find(list, key);

	if (number || list->numbers.count + 1 >= MAX_ACTIVITIES)
		return number;
	_free_ char *text = doing_text(activities->report, &sited);
	_free_ char *object = doing_object(activities->report, &sited);

	json_begin_array(&list->json, NULL);
	json_uint(&list->json, NULL, activities_text(activities, text));
	json_uint(&list->json, NULL, activities_text(activities, object));
	json_uint(&list->json, NULL, stack_number(activities, sited.stack));
	json_end_array(&list->json);
	return list_number(list, key);
}

void activities_write(struct activities *activities, struct json *json)
{
	list_write(&activities->activities, json, "activities");
	list_write(&activities->texts, json, "texts");
	list_write(&activities->stacks, json, "stacks");
	list_write(&activities->frames, json, "frames");
}
