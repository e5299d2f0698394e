// Reads one raw input tensor, and prints the class with the highest score.
// It asks the library for its sizes, so it keeps working when a later version of the model needs more memory.
#include <stdio.h>
#include <stdlib.h>

#include "digits.h"

int main(void) {
  const char *missing = digits_missing_feature();
  if (missing) {
    fprintf(stderr, "This core lacks the %s instructions.\n", missing);
    return 1;
  }
  digits_input_0_t picture[DIGITS_INPUT_0_ELEMENTS];
  digits_output_0_t scores[DIGITS_OUTPUT_0_ELEMENTS];
  const neonsmith_sizes *sizes = digits_sizes();
  if (sizes->input_count != 1 || sizes->input_bytes[0] != sizeof picture ||
      sizes->output_count != 1 || sizes->output_bytes[0] != sizeof scores) {
    fprintf(stderr, "This version of the model has other tensors. Rebuild the application.\n");
    return 1;
  }
  if (fread(picture, sizeof picture, 1, stdin) != 1) {
    fprintf(stderr, "Give %zu bytes on standard input.\n", sizeof picture);
    return 1;
  }

  char *memory = aligned_alloc(DIGITS_ALIGNMENT, sizes->arena_bytes + sizes->state_bytes + sizes->scratch_bytes);
  if (!memory) return 1;
  const neonsmith_context context = {
      .arena = memory,
      .state = memory + sizes->arena_bytes,
      .scratch = memory + sizes->arena_bytes + sizes->state_bytes,
  };
  digits_reset(&context);
  digits_run(&context, (const void *[]){picture}, (void *[]){scores});
  free(memory);

  int best = 0;
  for (int digit = 1; digit < DIGITS_OUTPUT_0_ELEMENTS; digit++) {
    if (scores[digit] > scores[best]) best = digit;
  }
  printf("%d\n", best);
  return 0;
}
