#include "cli/report/share_text.h"

#define DETAIL_LINES 3
#define DETAIL_FRAMES 6
#define JSON_DETAILS 10

char *share_root_text(const struct report *report, const struct share *share, uint32_t frames)
{
	_free_ char *text = doing_with_site(report, &share->root, "blocked on ", frames);

	/* The peer has sent its reply already, and is not what the thread waits for. */
	if (!share->root_other || doing_is_nagle(&share->root))
		return TAKE_PTR(text);
	return xasprintf("%s, %s %s", text, share->root.class == WAIT_NO_CPU ? "behind" : "waiting for",
			 party_label(share->root_other).text);
}

void share_root_write(const struct report *report, struct json *json, const struct share *share)
{
	thread_write(json, share->root.thread, 0);
	doing_write(report, json, &share->root);
	if (share->samples > 0)
		json_uint(json, "samples", share->samples);
	if (!share->root_other)
		return;
	json_begin_object(json, "other_end");
	party_write(json, share->root_other);
	json_end_object(json);
}

/* The threads of a pool take turns in the same code, so there is one for each place of release, under the thread that
 * released there most. Its `samples` is how many threads did. */
static share_list others_by_place(const share_list *shares)
{
	_cleanup_(share_list_free) share_list others = share_list_by(shares, SHARE_OTHER | SHARE_WAKE_STACK);
	_cleanup_(map_free) struct map first_by_place = MAP_OF(const struct party *);

	VEC_FOREACH(share, &others) {
		bool added;
		const struct party **first = map_put(&first_by_place, share->wake_stack, &added);

		if (added || !share->wake_stack)
			*first = share->other;
		share->other = *first;
		share->samples = 1;
	}
	return share_list_by(&others, SHARE_OTHER | SHARE_WAKE_STACK);
}

void shares_print_others(const struct report *report, struct table *table, const share_list *shares, uint64_t total_ns,
			 const char *title, const char *wakes_in)
{
	_cleanup_(share_list_free) share_list places = others_by_place(shares);

	for (size_t i = 0; i < MIN(places.count, DETAIL_LINES); i++) {
		const struct share *place = &places.items[i];
		_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
		_free_ char *site = site_text(report, place->wake_stack, SITE_WITHOUT_LIBC, DETAIL_FRAMES);

		out_text(&text, party_label(place->other).text);
		if (place->samples > 1)
			out_printf(&text, " and %s other%s", format_count(place->samples - 1).text,
				   PLURAL(place->samples - 1));
		if (place->wake_stack)
			out_printf(&text, ", %s %s", wakes_in, site);
		table_cell(table, i == 0 ? title : "");
		table_cell(table, PERCENT(place->ns, total_ns));
		table_cell(table, out_string(&text));
	}
}

static bool goes_further(const struct share *share)
{
	return doing_is_known(&share->root) && share->doing.thread && (share->root.thread != share->doing.thread);
}

void shares_print_doings(const struct report *report, struct table *table, const share_list *shares, uint64_t total_ns,
			 const char *title)
{
	_cleanup_(share_list_free) share_list doings = share_list_by(shares, SHARE_DOING | SHARE_ANY_THREAD);
	_cleanup_(share_list_free) share_list further = {0};
	size_t shown = 0;

	VEC_FOREACH(share, &doings) {
		if (!doing_is_known(&share->doing) || shown == DETAIL_LINES)
			continue;
		table_cell(table, shown++ == 0 ? title : "");
		table_cell(table, PERCENT(share->ns, total_ns));
		table_take(table, doing_with_site(report, &share->doing, "blocked on ", DETAIL_FRAMES));
	}
	VEC_FOREACH(share, shares)
		if (goes_further(share))
			vec_push(&further, *share);
	_cleanup_(share_list_free) share_list roots = share_list_by(&further, SHARE_ROOT | SHARE_ANY_THREAD);

	for (size_t i = 0; i < MIN(roots.count, DETAIL_LINES) && 100 * roots.items[i].ns >= total_ns; i++) {
		_free_ char *text = share_root_text(report, &roots.items[i], DETAIL_FRAMES);

		table_cell(table, i == 0 ? "in the end" : "");
		table_cell(table, PERCENT(roots.items[i].ns, total_ns));
		table_cellf(table, "%s, %s", thread_label(roots.items[i].root.thread, 0).text, text);
	}
}

static void write_shares(const struct report *report, struct json *json, const char *key, const share_list *shares,
			 unsigned keys)
{
	_cleanup_(share_list_free) share_list list = share_list_by(shares, keys);
	size_t written = 0;

	json_begin_array(json, key);
	VEC_FOREACH(share, &list) {
		if (written == JSON_DETAILS || (keys & SHARE_DOING && !doing_is_known(&share->doing)))
			continue;
		written++;
		json_begin_object(json, NULL);
		json_uint(json, "wait_ns", share->ns);
		if (keys & SHARE_OTHER) {
			party_write(json, share->other);
			site_write(report, json, share->wake_stack);
		} else if (keys & SHARE_DOING) {
			doing_write(report, json, &share->doing);
		} else {
			share_root_write(report, json, share);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

void shares_write_others(const struct report *report, struct json *json, const char *key, const share_list *shares)
{
	write_shares(report, json, key, shares, SHARE_OTHER | SHARE_WAKE_STACK);
}

void shares_write_doings(const struct report *report, struct json *json, const char *key, const share_list *shares)
{
	write_shares(report, json, key, shares, SHARE_DOING | SHARE_ANY_THREAD);
}

void shares_write_roots(const struct report *report, struct json *json, const char *key, const share_list *shares)
{
	write_shares(report, json, key, shares, SHARE_ROOT);
}

void report_note_sampled_waits(struct report *report)
{
	const struct coverage_view *view = &report->covered;

	if (view->sampled_ns > 0 && view->waits.rate > 1)
		report_note(report,
			    "Waits under %s were sampled, as few as one in %s: their counts and times are estimates.",
			    format_duration(view->waits.long_wait_ns).text, format_count(view->waits.rate).text);
}
