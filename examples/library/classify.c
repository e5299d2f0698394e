// Reads one raw input tensor, and prints the class with the highest score.
#include <stdio.h>

#include "digits.h"

static _Alignas(DIGITS_ALIGNMENT) char memory[DIGITS_ARENA_BYTES + DIGITS_STATE_BYTES + DIGITS_SCRATCH_BYTES];

int main(void) {
  const char *missing = digits_missing_feature();
  if (missing) {
    fprintf(stderr, "This core lacks the %s instructions.\n", missing);
    return 1;
  }
  digits_input_0_t picture[DIGITS_INPUT_0_ELEMENTS];
  digits_output_0_t scores[DIGITS_OUTPUT_0_ELEMENTS];
  if (fread(picture, sizeof picture, 1, stdin) != 1) {
    fprintf(stderr, "Give %zu bytes on standard input.\n", sizeof picture);
    return 1;
  }

  const neonsmith_context context = {
      .arena = memory,
      .state = memory + DIGITS_ARENA_BYTES,
      .scratch = memory + DIGITS_ARENA_BYTES + DIGITS_STATE_BYTES,
  };
  digits_reset(&context);
  digits_run(&context, (const void *[]){picture}, (void *[]){scores});

  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT_0_ELEMENTS; digit++) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("%d\n", best);
  return 0;
}
