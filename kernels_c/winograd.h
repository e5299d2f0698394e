// Winograd's transforms along one axis, for tiles of 2 and of 4. The filters' transform is applied when compiling.
#pragma once
#include "products.h"

// Each reads vectors that lie `step` apart, and writes them next to each other.
#define WINOGRAD_IN_2(suffix, type)                                                       \
  ALWAYS_INLINE void winograd_in_2_##suffix(type *to, const type *d, size_t step) {       \
    to[0] = d[0] - d[2 * step], to[1] = d[step] + d[2 * step];                            \
    to[2] = d[2 * step] - d[step], to[3] = d[step] - d[3 * step];                         \
  }
#define WINOGRAD_OUT_2(suffix, type)                                                      \
  ALWAYS_INLINE void winograd_out_2_##suffix(type *to, const type *m, size_t step) {      \
    to[0] = m[0] + m[step] + m[2 * step], to[1] = m[step] - m[2 * step] - m[3 * step];    \
  }
WINOGRAD_IN_2(f32, float32x4_t)
WINOGRAD_IN_2(s16, int16x8_t)
WINOGRAD_OUT_2(f32, float32x4_t)
// Unsigned, since sums on the way may wrap although the results fit.
WINOGRAD_OUT_2(u32, uint32x4_t)

ALWAYS_INLINE void winograd_in_4_f32(float32x4_t *to, const float32x4_t *d, size_t step) {
  const float32x4_t two = vdupq_n_f32(2), four = vdupq_n_f32(4);
  const float32x4_t d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
  const float32x4_t even = d4 - d2, odd = d3 - d1, outer = vfmsq_f32(d4, d2, four), inner = vfmsq_f32(d3, d1, four);
  to[0] = vfmaq_f32(even, d0 - d2, four);
  to[1] = outer + inner;
  to[2] = outer - inner;
  to[3] = vfmaq_f32(even, odd, two);
  to[4] = vfmsq_f32(even, odd, two);
  to[5] = vfmsq_f32(d5 - d3, odd, four);
}

ALWAYS_INLINE void winograd_out_4_f32(float32x4_t *to, const float32x4_t *m, size_t step) {
  const float32x4_t inner_even = m[step] + m[2 * step], inner_odd = m[step] - m[2 * step];
  const float32x4_t outer_even = m[3 * step] + m[4 * step], outer_odd = m[3 * step] - m[4 * step];
  to[0] = m[0] + inner_even + outer_even;
  to[1] = vfmaq_f32(inner_odd, outer_odd, vdupq_n_f32(2));
  to[2] = vfmaq_f32(inner_even, outer_even, vdupq_n_f32(4));
  to[3] = vfmaq_f32(inner_odd + m[5 * step], outer_odd, vdupq_n_f32(8));
}
