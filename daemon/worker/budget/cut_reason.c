#include "daemon/worker/budget/cut_reason.h"

#include "daemon/worker/budget/controller.h"
#include "lib/text/out.h"
#include "lib/text/units.h"

char *cut_reason(const struct sampling *sampling, enum zone zone, uint32_t limit_ppm)
{
	struct out text = OUT_TO_MEMORY;
	uint32_t own_ppm = sampling->zone_ppm[zone], rest_ppm = sampling->total_ppm - MIN(own_ppm, sampling->total_ppm);

	if (sampling->crowded & ZONE_BIT(zone))
		return xasprintf("its probes would take too long to attach in more than %d processes, old or new",
				 MOST_WHOLE_PROCESSES);
	out_printf(&text, "in full it cost %s", format_cost(own_ppm).text);
	if (own_ppm <= limit_ppm && rest_ppm)
		out_printf(&text, ", beside %s for the other zones", format_cost(rest_ppm).text);
	if (own_ppm <= limit_ppm && sampling->shared_ppm)
		out_printf(&text, ", beside %s for other captures", format_cost(sampling->shared_ppm).text);
	out_printf(&text, ", and the limit is %s", format_percent_exact(limit_ppm).text);
	if (sampling->total_ppm + sampling->shared_ppm <= limit_ppm)
		out_printf(&text, ", less a margin of %s because costs are estimates",
			   format_percent_exact((uint32_t)(limit_ppm * (1 - EARNED_WHEN_CUT))).text);
	if (sampling->shed & ZONE_BIT(zone))
		out_text(&text, "; it cannot be sampled here, and is tried again from time to time");
	return out_take(&text);
}
