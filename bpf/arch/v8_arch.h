/* What V8's frames and calls look like on the processor. */
#pragma once

#include "bpf/arch/x86_64/v8.h"
