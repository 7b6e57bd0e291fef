/* Functions that do nothing, on which the worker measures what a probe costs. */
#pragma once

/* The kernel emulates the first instruction of this one, and single-steps that of the next. */
void trial_emulated(void);
void trial_stepped(void);
/* As trial_emulated, for a return probe. */
void trial_returning(void);
