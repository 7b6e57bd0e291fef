/* The processor's part of what the worker and the BPF programs share: enum cpu_register. */
#pragma once

#include "bpf/abi/arch/x86_64.h"
