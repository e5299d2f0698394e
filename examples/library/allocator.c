// The application's allocator supplies the workspace and the tensors, and each inference is split over two threads.
// Turns raw input tensors into raw output tensors.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "digits.h"

enum { THREADS = 2, REGION_BYTES = 1 << 20 };

// A region that is handed out from front to back, as one that a camera's driver shares might be.
typedef struct {
  char *start;
  size_t used;
} region;

static void *take(region *from, size_t bytes) {
  void *piece = from->start + from->used;
  from->used += (bytes + DIGITS_ALIGNMENT - 1) / DIGITS_ALIGNMENT * DIGITS_ALIGNMENT;
  if (from->used > REGION_BYTES) abort();
  return piece;
}

int main(void) {
  region memory = {mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0};
  if (memory.start == MAP_FAILED || digits_missing_feature()) return 1;
  void *picture = take(&memory, DIGITS_INPUT_0_BYTES), *scores = take(&memory, DIGITS_OUTPUT_0_BYTES);
  neonsmith_context context = {.scheduler = digits_start_threads(THREADS)};
  if (!context.scheduler) return 1;
  context.arena = take(&memory, DIGITS_ARENA_BYTES);
  context.state = take(&memory, DIGITS_STATE_BYTES);
  context.scratch = take(&memory, DIGITS_SCRATCH_BYTES * THREADS);

  digits_reset(&context);
  while (fread(picture, DIGITS_INPUT_0_BYTES, 1, stdin) == 1) {
    digits_run(&context, (const void *[]){picture}, (void *[]){scores});
    fwrite(scores, DIGITS_OUTPUT_0_BYTES, 1, stdout);
  }
  digits_stop_threads(context.scheduler);
  return munmap(memory.start, REGION_BYTES);
}
