// The library of a pretended accelerator. A real backend would ship its vendor's here.
#ifndef TOY_H
#define TOY_H

#include <stddef.h>

void toy_mish(const float *input, float *output, size_t count);
void toy_relu(const float *input, float *output, size_t count);

// Makes a buffer's contents visible to its next owner.
void toy_hand_over(const void *buffer, size_t bytes);

#endif
