#include "cli/report/heap_followed.h"

#define TABLE_FRAMES 4

void followed_gather(const struct report *report, struct leaks *leaks, leak_list *rows)
{
	VEC_FOREACH(leak, leaks_listed(leaks))
		if (!leak->is_exact && report_is_about(report, leak->process))
			vec_push(rows, *leak);
}

static size_t shown_count(const struct report *report, const leak_list *rows)
{
	uint64_t top = report->input->options->top;

	return top ? MIN(rows->count, top) : rows->count;
}

void followed_print(const struct report *report, const leak_list *rows, struct out *out)
{
	_cleanup_(table_free) struct table table = table_new("VERDICT|>KEPT/s|>FOLLOWED|>STAYED|>FREED|DOUBT|STACK");

	if (rows->count == 0)
		return;
	for (const struct leak *leak = rows->items; leak < rows->items + shown_count(report, rows); leak++) {
		table_cell(&table, leak_verdict_name(leak->verdict));
		table_cell(&table, leak->verdict <= LEAK_SUSPECT ? format_size(leak->kept_per_second).text : "-");
		table_cell(&table, format_count(leak->blocks).text);
		table_cell(&table, format_count(leak->kept_blocks).text);
		table_cell(&table, format_count(leak->freed_blocks).text);
		table_cell(&table, leak_doubt_name(leak->doubt) ?: "-");
		table_take(&table, site_text(report, report_site(report, leak->stack, leak->location), SITE_WHOLE_TOP,
					     TABLE_FRAMES));
	}
	out_printf(out, "\nBlocks that were followed while memory grew\n");
	table_print(&table, out);
}

static void write_leak(const struct report *report, const struct leak *leak, struct json *json)
{
	json_begin_object(json, NULL);
	json_uint(json, "pid", leak->process->pid);
	json_text(json, "verdict", leak_verdict_name(leak->verdict));
	json_text(json, "doubt", leak_doubt_name(leak->doubt));
	if (leak->verdict <= LEAK_SUSPECT)
		json_uint(json, "kept_per_second_bytes", leak->kept_per_second);
	else
		json_none(json, "kept_per_second_bytes");
	json_uint(json, "per_second_bytes", leak->allocated_per_second);
	json_uint(json, "blocks", leak->blocks);
	json_uint(json, "stayed_blocks", leak->kept_blocks);
	json_uint(json, "freed_blocks", leak->freed_blocks);
	site_write(report, json, report_site(report, leak->stack, leak->location));
	json_end_object(json);
}

void followed_write(const struct report *report, const leak_list *rows, struct json *json)
{
	json_begin_array(json, "followed");
	for (size_t i = 0; i < shown_count(report, rows); i++)
		write_leak(report, &rows->items[i], json);
	json_end_array(json);
}
