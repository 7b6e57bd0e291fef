/* Says why a zone is sampled or shed, in figures that add up to more than the limit. */
#pragma once

#include "daemon/worker/budget/budget.h"

/* The caller frees it. */
char *cut_reason(const struct sampling *sampling, enum zone zone, uint32_t limit_ppm);
