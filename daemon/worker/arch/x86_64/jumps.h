/* Whether code can be reached other than from the instruction before it. */
#pragma once

#include "daemon/worker/arch/x86_64/body.h"

/* `range` is in the body. True if in doubt. Past the entry block, the only long jumps from outside that are seen are
 * those of code that the body itself jumps to, such as its cold part. */
bool jumps_may_land_in(const struct body *body, struct extent range);
/* The same, leaving out the body's own direct jumps to `except`. */
bool other_jumps_may_land_in(const struct body *body, struct extent range, uint64_t except);
/* Whether no other code jumps to the body's entry, or takes its address with `lea`. `jump` is in another function. */
bool is_only_called_but_for(const struct body *body, const struct insn *jump);
