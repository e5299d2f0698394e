// Four threads share one model, each with a workspace of its own. Turns raw input tensors into raw output tensors.
#include <pthread.h>
#include <stdio.h>

#include "digits.h"

enum { THREADS = 4, MOST_PICTURES = 1000 };

static digits_input_0_t pictures[MOST_PICTURES][DIGITS_INPUT_0_ELEMENTS];
static digits_output_0_t scores[MOST_PICTURES][DIGITS_OUTPUT_0_ELEMENTS];
static size_t picture_count;

typedef struct {
  _Alignas(DIGITS_ALIGNMENT) char memory[DIGITS_ARENA_BYTES + DIGITS_STATE_BYTES + DIGITS_SCRATCH_BYTES];
  pthread_t thread;
  size_t first;
} worker;

static void *work(void *argument) {
  worker *self = argument;
  char *state = self->memory + DIGITS_ARENA_BYTES;
  const neonsmith_context context = {.arena = self->memory, .state = state, .scratch = state + DIGITS_STATE_BYTES};
  digits_reset(&context);
  for (size_t i = self->first; i < picture_count; i += THREADS) {
    digits_run(&context, (const void *[]){pictures[i]}, (void *[]){scores[i]});
  }
  return NULL;
}

int main(void) {
  static worker workers[THREADS];
  if (digits_missing_feature()) return 1;
  picture_count = fread(pictures, sizeof *pictures, MOST_PICTURES, stdin);
  for (size_t i = 0; i < THREADS; i++) {
    workers[i].first = i;
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) return 1;
  }
  for (size_t i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
  return fwrite(scores, sizeof *scores, picture_count, stdout) != picture_count;
}
