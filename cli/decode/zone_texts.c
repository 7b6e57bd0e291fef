#include "cli/decode/zone_texts.h"

const struct zone_text zone_texts[ZONE_COUNT] = {
#define ZONE(name, records, through, cost, programs) [ZONE_##name] = {records, through, cost},
#include "proto/zones.def"
#undef ZONE
};

const char zone_costs_source[] = ZONE_COSTS_MEASURED;
