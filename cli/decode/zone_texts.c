#include "cli/decode/zone_texts.h"

const struct zone_text zone_texts[ZONE_COUNT] = {
#define ZONE(id, number, name, traits, records, through, cost, programs) [number] = {records, through, cost},
#include "proto/zones.def"
#undef ZONE
};

const char zone_costs_source[] = ZONE_COSTS_MEASURED;
