// Hardware counters of this process and its threads, where the kernel allows them.
#pragma once
#include <stdint.h>

// Cycles, instructions, cache references, cache misses and branch misses.
enum { COUNTERS = 5 };
#define COUNTER_ABSENT UINT64_MAX

// Call this before any thread starts, so that they inherit the counters.
void counters_open(void);

void counters_read(uint64_t values[COUNTERS]);

// The most memory that the process has had resident, in bytes, or 0 if the kernel does not say.
uint64_t peak_memory(void);
