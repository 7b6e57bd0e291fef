#include "daemon/server/retention.h"

size_t retention_excess(const struct settings *settings, const struct retained *captures, size_t count, uint64_t now_ns,
			uint64_t growing_bytes)
{
	uint64_t total_bytes = growing_bytes;
	size_t kept = 0;

	for (; kept < count; kept++) {
		const struct retained *capture = &captures[count - 1 - kept];

		total_bytes += capture->bytes;
		if (settings->keep_count && kept >= settings->keep_count)
			break;
		if (settings->keep_ns && capture->time_ns < now_ns && now_ns - capture->time_ns > settings->keep_ns)
			break;
		if (settings->max_disk_bytes && total_bytes > settings->max_disk_bytes && (kept || growing_bytes))
			break;
	}
	return count - kept;
}
