#define _GNU_SOURCE
#include "counters.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int descriptors[COUNTERS] = {-1, -1, -1, -1, -1};

void counters_open(void) {
  static const uint64_t events[COUNTERS] = {PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS,
                                            PERF_COUNT_HW_CACHE_REFERENCES, PERF_COUNT_HW_CACHE_MISSES,
                                            PERF_COUNT_HW_BRANCH_MISSES};
  for (int i = 0; i < COUNTERS; i++) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_HARDWARE,
        .size = sizeof attributes,
        .config = events[i],
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    descriptors[i] = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
  }
}

void counters_read(uint64_t values[COUNTERS]) {
  for (int i = 0; i < COUNTERS; i++) {
    if (descriptors[i] < 0 || read(descriptors[i], &values[i], 8) != 8) values[i] = COUNTER_ABSENT;
  }
}

// getrusage would also count what the parent had resident before exec.
uint64_t peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "r");
  if (!status) return 0;
  char line[128];
  unsigned long kib = 0;
  while (!kib && fgets(line, sizeof line, status)) {
    if (!strncmp(line, "VmHWM:", 6)) kib = strtoul(line + 6, NULL, 10);
  }
  fclose(status);
  return (uint64_t)kib * 1024;
}
