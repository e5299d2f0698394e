// NEON as AArch64 spells it. On ARMv7, the intrinsics that kernels use and it lacks are made from those that it has.
#pragma once
#include <arm_neon.h>

#ifndef __aarch64__
#ifndef __ARM_FEATURE_FMA
#define vfmaq_f32 vmlaq_f32
#define vfmsq_f32 vmlsq_f32
#endif

#define vmovl_high_s8(a) vmovl_s8(vget_high_s8(a))
#define vmovl_high_u8(a) vmovl_u8(vget_high_u8(a))
#define vmovl_high_s16(a) vmovl_s16(vget_high_s16(a))
#define vmovl_high_u16(a) vmovl_u16(vget_high_u16(a))
#define vaddw_high_s16(sum, a) vaddw_s16(sum, vget_high_s16(a))
#define vmull_high_s8(a, b) vmull_s8(vget_high_s8(a), vget_high_s8(b))
#define vmlal_high_s8(sum, a, b) vmlal_s8(sum, vget_high_s8(a), vget_high_s8(b))
#define vmlal_high_s16(sum, a, b) vmlal_s16(sum, vget_high_s16(a), vget_high_s16(b))
#define vqmovn_high_s16(low, a) vcombine_s8(low, vqmovn_s16(a))
#define vqmovun_high_s16(low, a) vcombine_u8(low, vqmovun_s16(a))
#define vqmovn_high_s32(low, a) vcombine_s16(low, vqmovn_s32(a))

// ARMv7 converts by truncation alone. Adding and removing 2^23 rounds to even first; larger floats are whole.
static inline int32x4_t vcvtnq_s32_f32(float32x4_t x) {
  const float32x4_t whole = vdupq_n_f32(8388608.0f);
  const float32x4_t shift = vbslq_f32(vdupq_n_u32(0x80000000u), x, whole);
  return vcvtq_s32_f32(vbslq_f32(vcaltq_f32(x, whole), vsubq_f32(vaddq_f32(x, shift), shift), x));
}
#endif
