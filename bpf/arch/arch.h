/* What the BPF programs know about the processor. Each has a folder with a header that defines the same names. */
#pragma once

#include "bpf/arch/x86_64/arch.h"
#include "bpf/arch/x86_64/hotspot.h"
