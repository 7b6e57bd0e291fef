/* A program that replaces its code with a copy, as some do to have it on huge pages, copies our breakpoints too. The
 * kernel does not know them there, and sends a SIGTRAP that would kill it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* For a thread that ptrace has stopped with a breakpoint's SIGTRAP. If the trap came from such a copy, this takes all
 * breakpoints out of the copy, sets the thread to run the instruction after all, and returns true. */
bool copied_code_repair(int proc_fd, pid_t tid, uint64_t instruction_pointer);
