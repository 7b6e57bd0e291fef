/* How each syscall waits, and how it makes or closes descriptors, so that BPF needs no list of one processor's numbers.
 */
#pragma once

#include "bpf/abi/growth.h"
#include "bpf/abi/resources.h"
#include "lib/base/base.h"

enum wait_form wait_form_of(const char *syscall, bool compat);
enum descriptor_form descriptor_form_of(const char *syscall, bool compat);
