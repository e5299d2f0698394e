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

// The points are 0, +-near, +-far and infinity, with near * far = 1. They lose fewer bits than 1 and 2 would.
#define WINOGRAD_NEAR 0.70710678f
#define WINOGRAD_FAR 1.41421356f

ALWAYS_INLINE void winograd_in_4_f32(float32x4_t *to, const float32x4_t *d, size_t step) {
  const float32x4_t near = vdupq_n_f32(WINOGRAD_NEAR), far = vdupq_n_f32(WINOGRAD_FAR);
  const float32x4_t half = vdupq_n_f32(0.5f), two = vdupq_n_f32(2);
  const float32x4_t d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
  const float32x4_t near_even = vfmsq_f32(d4, d2, two), near_odd = vfmsq_f32(d3, d1, two);
  const float32x4_t far_even = vfmsq_f32(d4, d2, half), far_odd = vfmsq_f32(d3, d1, half);
  to[0] = vfmsq_f32(d0 + near_even, d2, half);
  to[1] = vfmaq_f32(near_even, near_odd, near);
  to[2] = vfmsq_f32(near_even, near_odd, near);
  to[3] = vfmaq_f32(far_even, far_odd, far);
  to[4] = vfmsq_f32(far_even, far_odd, far);
  to[5] = vfmsq_f32(vfmsq_f32(d5, d3, half), far_odd, two);
}

ALWAYS_INLINE void winograd_out_4_f32(float32x4_t *to, const float32x4_t *m, size_t step) {
  const float32x4_t half = vdupq_n_f32(0.5f), two = vdupq_n_f32(2);
  const float32x4_t near_even = m[step] + m[2 * step], near_odd = (m[step] - m[2 * step]) * WINOGRAD_NEAR;
  const float32x4_t far_even = m[3 * step] + m[4 * step], far_odd = (m[3 * step] - m[4 * step]) * WINOGRAD_FAR;
  to[0] = m[0] + near_even + far_even;
  to[1] = near_odd + far_odd;
  to[2] = vfmaq_f32(near_even * half, far_even, two);
  to[3] = vfmaq_f32(vfmaq_f32(m[5 * step], near_odd, half), far_odd, two);
}
