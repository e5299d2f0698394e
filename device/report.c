#define _GNU_SOURCE
#include "report.h"

#include <stdlib.h>

#include "counters.h"

static int compare(const void *left, const void *right) {
  const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

// In microseconds, between the two nearest of the sorted times.
static double percentile(const uint64_t *times, size_t count, double percent) {
  const double rank = (double)(count - 1) * percent / 100;
  const size_t below = (size_t)rank, above = below + 1 < count ? below + 1 : below;
  return ((double)times[below] + (double)(times[above] - times[below]) * (rank - (double)below)) / 1000;
}

static void write_latency(FILE *file, uint64_t *times, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) total += (double)times[i];
  qsort(times, count, sizeof *times, compare);
  fprintf(file, " \"latency_us\": {\"median\": %.3f, \"mean\": %.3f, \"min\": %.3f, \"max\": %.3f, ",
          percentile(times, count, 50), total / (double)count / 1000, percentile(times, count, 0),
          percentile(times, count, 100));
  fprintf(file, "\"p90\": %.3f, \"p99\": %.3f},\n", percentile(times, count, 90), percentile(times, count, 99));
}

void write_profile(FILE *file, const engine *running, size_t iterations, observations observed) {
  const runner_model *model = running->model;
  fprintf(file, "{%s,\n \"board\": {\"name\": \"local\", %s},\n", model->profile_head, model->profile_target);
  fprintf(file, " \"threads\": %zu, \"cores\": [", running->threads);
  for (size_t i = 0; i < running->cores.count; i++) fprintf(file, "%s%u", i ? ", " : "", running->cores.numbers[i]);
  fprintf(file, "], \"iterations\": %zu,\n", iterations);
  fprintf(file, " \"arena_bytes\": %zu, \"peak_memory_bytes\": %.0f,\n", model->arena_bytes, (double)peak_memory());
  write_latency(file, observed.latencies, iterations);
  fputs(" \"workloads\": [", file);
  uint64_t *times = allocate(iterations, sizeof *times);
  for (size_t step = 0; step < model->step_count; step++) {
    for (size_t i = 0; i < iterations; i++) times[i] = observed.step_times[i * model->step_count + step];
    qsort(times, iterations, sizeof *times, compare);
    fprintf(file, "%s\n  {%s, \"time_us\": %.3f}", step ? "," : "", model->profile_workloads[step],
            percentile(times, iterations, 50));
  }
  free(times);
  fputs("\n ]}\n", file);
}
