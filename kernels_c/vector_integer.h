// Integer steps of elementwise loops that take more than one instruction.
#pragma once
#include <stdint.h>

#include "vector.h"

// As rescale_twice in rescale.h, for a constant multiplier and shift.
static inline int32x4_t multiply_fixed_s32x4(int32x4_t x, int32_t multiplier, int32_t shift) {
  const int32x4_t high = vqrdmulhq_n_s32(shift > 0 ? vqshlq_s32(x, vdupq_n_s32(shift)) : x, multiplier);
  // The instruction sends ties upwards. Taking 1 off negative values first sends them away from zero.
  return shift < 0 ? vrshlq_s32(vsraq_n_s32(high, high, 31), vdupq_n_s32(shift)) : high;
}

#ifdef __aarch64__
// Each instruction covers a quarter of the 256 entries, and keeps the lanes whose index is outside it.
static inline uint8x16_t look_up_u8x16(const uint8_t *table, uint8x16_t index) {
  uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(table), index);
  found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64), veorq_u8(index, vdupq_n_u8(64)));
  found = vqtbx4q_u8(found, vld1q_u8_x4(table + 128), veorq_u8(index, vdupq_n_u8(128)));
  return vqtbx4q_u8(found, vld1q_u8_x4(table + 192), veorq_u8(index, vdupq_n_u8(192)));
}
#endif
