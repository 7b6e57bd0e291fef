/* Configuration files, and through them the value of every setting. A refusal names the file. */
#include <assert.h>

#include "daemon/server/config.h"
#include "daemon/server/schedule/timing.h"

#define FILE_NAME "fuzz.conf"
#define NOW_NS (1800000000 * NS_PER_SEC)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(setting_list_free) setting_list list = {0};
	_cleanup_(settings_free) struct settings settings = {0};
	struct limits limits = LIMITS_DEFAULT;
	struct slot slot = {0};
	struct error error;

	if (config_parse_limits(FILE_NAME, (struct bytes){data, size}, &limits, &error) < 0)
		assert(starts_with(error.text, FILE_NAME));
	else
		assert(limits.max_captures > 0 && limits.max_clients > 0);

	if (config_parse_schedule(FILE_NAME, (struct bytes){data, size}, &list, &error) < 0) {
		assert(starts_with(error.text, FILE_NAME));
		return 0;
	}
	if (list.count && settings_parse(&list, SETTINGS_FOR_SCHEDULE, &settings, &error) < 0)
		abort(); /* the daemon relies on a list that was accepted */
	if (timing_is_set(&settings.timing)) {
		timing_review(&settings.timing, &slot, NOW_NS, size);
		assert(slot.due_ns >= NOW_NS && slot.start_ns >= slot.due_ns);
	}
	return 0;
}
