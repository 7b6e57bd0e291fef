/* Functions that do nothing, on which the worker measures what a probe costs. */
#pragma once

/* The kernel emulates the first instruction of this one, and single-steps that of the next. */
void calibration_emulated(void);
void calibration_stepped(void);
/* As calibration_emulated, for a return probe. */
void calibration_returning(void);
