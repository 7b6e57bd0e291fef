/* What the workloads that use marked.h and their tests agree on. */
#pragma once

#define MARKED_SIZE 7919
#define MARKED_ROUNDS 200
