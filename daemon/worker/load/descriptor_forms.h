/* Which syscalls make or close descriptors, for bpf/zones/growth_descriptors.bpf.c. */
#pragma once

#include "bpf/abi/growth.h"
#include "lib/base/base.h"

enum descriptor_form descriptor_form_of(const char *syscall, bool compat);
