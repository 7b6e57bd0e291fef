/* Runs the rules of growth on the processes whose levels keep rising. */
#include "cli/diagnosis/growth.h"

double growth_rate_in(const struct growth_case *growth, enum account_part part)
{
	double placed = account_placed_bytes(&growth->account);

	return placed > 0 ? growth->rate * MAX(growth->account.bytes[part], 0) / placed : 0;
}

void growth_tell_limit(const struct growth_case *growth, struct finding *finding, const struct growth_limit *limit)
{
	if (!limit->object)
		return;
	_free_ char *text = growth_limit_text(growth->table, limit);

	finding_detail(finding, "limit", "%s", text);
	finding->growth.limit_ns = limit->in_ns;
}

void growth_explain(struct growth_case *growth, struct finding *finding, double rate)
{
	rate = MIN(rate, growth->rate_left);
	if (!finding->growth.unit)
		finding->growth = (struct finding_growth){.unit = "bytes", .per_second = rate};
	if (rate <= 0)
		return;
	if (finding->share.value <= 0)
		finding->share = (struct range){.value = rate / growth->rate, .is_exact = true};
	growth->rate_left -= rate;
	growth_tell_limit(growth, finding, &growth->table->memory_limit);
}

void growth_tell_maker(const struct growth_case *growth, struct finding *finding, const struct maker *maker,
		       const char *label, const char *remark)
{
	_free_ char *place = site_own_text(growth->report, maker->site);

	finding_detail(finding, finding->site ? "and in" : label, "%s", *place ? place : "an unknown place");
	finding_detail(finding, "", "%s", remark);
	finding->site = finding->site ?: maker->site;
}

void diagnose_growth(struct diagnosis *diagnosis)
{
	struct growth_case growth = {
		.diagnosis = diagnosis, .report = diagnosis->report, .table = growth_table_of(diagnosis->report)};

	FOOTPRINTS_FOREACH(footprint, growth.table) {
		const struct trend *memory = &footprint->trends[GAUGE_MEMORY];

		if (memory->shape != TREND_GROWING)
			continue;
		account_add(&growth.account, &footprint->account);
		growth.rate += memory->per_second;
		growth.bytes += memory->last;
		growth.span_ns = MAX(growth.span_ns, memory->span_ns);
	}
	growth.rate_left = growth.rate;
	growth_find_goroutines(&growth);
	growth_find_pile_ups(&growth);
	growth_find_memory(&growth);
}
