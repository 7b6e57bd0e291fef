/* The instruction that a uprobe puts into a program's code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Where the breakpoint is that a thread has just trapped on. */
uint64_t breakpoint_before(uint64_t instruction_pointer);
/* Whether a thread would trap at that offset of the code. */
bool breakpoint_is_at(const uint8_t *code, size_t offset);
/* Gives each breakpoint that `copy` has, and `original` has not, its old bytes again. Returns how many there were. */
size_t breakpoints_undo(uint8_t *copy, const uint8_t *original, size_t size);
/* For a thread in a ptrace stop. Returns whether it could. */
bool resume_at(pid_t tid, uint64_t address);
