#include "toy.h"

#include <math.h>

void toy_mish(const float *input, float *output, size_t count) {
  for (size_t i = 0; i < count; i++) output[i] = input[i] * tanhf(log1pf(expf(input[i])));
}

void toy_relu(const float *input, float *output, size_t count) {
  for (size_t i = 0; i < count; i++) output[i] = input[i] < 0 ? 0 : input[i];
}

// A device that does not share the processor's caches would clean or invalidate these bytes here.
void toy_hand_over(const void *buffer, size_t bytes) {
  (void)buffer, (void)bytes;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
