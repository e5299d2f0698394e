// Prepares the 8-bit operands of a product whose weights arrive at run time. With `flips`, the bytes are uint8, and
// become int8 that is 128 lower. Zero points are those of the signed values.
#pragma once
#include "products.h"

// Takes the zero point off, in 16 bits.
ALWAYS_INLINE void centre_bytes(int16_t *to, const void *source, size_t count, int flips, int8_t zero) {
  const int8_t *from = source;
  for (size_t done = 0; done + 16 <= count; done += 16) {
    const int8x16_t bytes = flips ? flipq(vld1q_s8(from + done)) : vld1q_s8(from + done);
    vst1q_s16(to + done, vsubl_s8(vget_low_s8(bytes), vdup_n_s8(zero)));
    vst1q_s16(to + done + 8, vsubl_s8(vget_high_s8(bytes), vdup_n_s8(zero)));
  }
  for (size_t done = count / 16 * 16; done < count; done++) to[done] = (flips ? from[done] ^ -128 : from[done]) - zero;
}

#ifdef __ARM_FEATURE_DOTPROD
// Makes `count` vectors signed, `step` bytes apart, and returns the sums of their bytes in each 32-bit lane.
ALWAYS_INLINE int32x4_t sign_and_sum(int8_t *to, const int8_t *from, size_t count, size_t step, int flips) {
  int32x4_t sums = vdupq_n_s32(0);
#pragma GCC unroll 4
  for (size_t at = 0; at < count * step; at += step) {
    const int8x16_t bytes = flips ? flipq(vld1q_s8(from + at)) : vld1q_s8(from + at);
    if (flips || to != from) vst1q_s8(to + at, bytes);
    sums = vdotq_s32(sums, bytes, vdupq_n_s8(1));
  }
  return sums;
}

// Copies a row, pads it with zeros to whole vectors, and puts its sum times `factor` after them, in every lane.
ALWAYS_INLINE void stage_row(int8_t *to, const void *source, size_t count, int flips, int32_t factor) {
  const size_t whole = count / 16 * 16;
  int32x4_t sums = sign_and_sum(to, source, count / 16, 16, flips);
  if (count > whole) {
    vst1q_s8(to + whole, vdupq_n_s8(flips ? -128 : 0));
    memcpy(to + whole, (const int8_t *)source + whole, count - whole);
    sums = vaddq_s32(sums, sign_and_sum(to + whole, to + whole, 1, 16, flips));
  }
  sums = vpaddq_s32(sums, sums);
  vst1q_s8(to + (count + 15) / 16 * 16, vreinterpretq_s8_s32(vmulq_n_s32(vpaddq_s32(sums, sums), factor)));
}
#endif
