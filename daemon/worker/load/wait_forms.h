/* How each syscall waits, so that BPF needs no list of one processor's numbers. */
#pragma once

#include "bpf/abi/resources.h"
#include "lib/base/base.h"

enum wait_form wait_form_of(const char *syscall, bool compat);
