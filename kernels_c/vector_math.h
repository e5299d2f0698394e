// Functions of four floats. They follow C on infinities, NaN and zeros, and docs/numerics.md gives their errors.
// The coefficients are minimax fits of the relative error, over the intervals that the comments name.
#pragma once
#include <math.h>

#include "vector.h"

#define VECTOR_FUNCTION static inline __attribute__((always_inline)) float32x4_t

// c + x * rest: one step of Horner's rule.
VECTOR_FUNCTION horner(float32x4_t x, float c, float32x4_t rest) { return vfmaq_f32(vdupq_n_f32(c), x, rest); }

VECTOR_FUNCTION clamp_f32x4(float32x4_t x, float low, float high) {
  return vminq_f32(vmaxq_f32(x, vdupq_n_f32(low)), vdupq_n_f32(high));
}

// To 15 bits.
VECTOR_FUNCTION rough_reciprocal_f32x4(float32x4_t x) {
  const float32x4_t estimate = vrecpeq_f32(x);
  return vmulq_f32(estimate, vrecpsq_f32(x, estimate));
}

// A quotient that may be off in its last bits, which spares ARMv7 four scalar divisions.
VECTOR_FUNCTION ratio_f32x4(float32x4_t x, float32x4_t y) {
#ifdef __aarch64__
  return vdivq_f32(x, y);
#else
  const float32x4_t reciprocal = rough_reciprocal_f32x4(y);
  return vmulq_f32(x, vmulq_f32(reciprocal, vrecpsq_f32(y, reciprocal)));
#endif
}

VECTOR_FUNCTION rsqrt_f32x4(float32x4_t x) {
  const float32x4_t estimate = vrsqrteq_f32(x);
  float32x4_t root = vmulq_f32(estimate, vrsqrtsq_f32(vmulq_f32(x, estimate), estimate));
  root = vmulq_f32(root, vrsqrtsq_f32(vmulq_f32(x, root), root));
  return vbslq_f32(vceqq_f32(root, root), root, estimate);  // 0 and infinity spoil the steps, but not the estimate
}

// Adding this rounds a float to a whole number n, and leaves the exponent field of 2^n in the lowest bits.
#define EXPONENT_ROUNDER 12583039.0f

VECTOR_FUNCTION power_of_two(float32x4_t rounded) {
  return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(rounded), 23));
}

// Split x into n ln 2 + r. Return e^r - 1, and n + EXPONENT_ROUNDER in *rounded.
VECTOR_FUNCTION exp_parts(float32x4_t x, float32x4_t *rounded) {
  *rounded = horner(x, EXPONENT_ROUNDER, vdupq_n_f32(1.442695f));
  const float32x4_t n = vsubq_f32(*rounded, vdupq_n_f32(EXPONENT_ROUNDER));
  const float32x4_t r = vfmsq_f32(vfmsq_f32(x, n, vdupq_n_f32(0x1.62e4p-1f)), n, vdupq_n_f32(1.4286068e-6f));
  const float32x4_t rest = horner(r, 0.16667116f, horner(r, 0.04189027f, vdupq_n_f32(0.0083125075f)));
  return vfmaq_f32(r, vmulq_f32(r, r), horner(r, 0.4999923f, rest));  // |r| <= ln 2 / 2
}

// e^x for x up to 88, which is all that softmax needs. Results below 2^-126 may be 0.
VECTOR_FUNCTION bounded_exp_f32x4(float32x4_t x) {
  float32x4_t rounded;
  const float32x4_t excess = exp_parts(vmaxq_f32(x, vdupq_n_f32(-88.0f)), &rounded);
  return vfmaq_f32(power_of_two(rounded), power_of_two(rounded), excess);
}

// (1 + excess) 2^n, in two factors so that results can reach both ends of the range.
VECTOR_FUNCTION exp_of_parts(float32x4_t excess, float32x4_t rounded) {
  const int32x4_t n = vsubq_s32(vreinterpretq_s32_f32(rounded), vreinterpretq_s32_f32(vdupq_n_f32(EXPONENT_ROUNDER)));
  const int32x4_t half = vshrq_n_s32(n, 1);
  const float32x4_t first = power_of_two(vreinterpretq_f32_s32(vaddq_s32(half, vdupq_n_s32(127))));
  const float32x4_t second = power_of_two(vreinterpretq_f32_s32(vsubq_s32(vreinterpretq_s32_f32(rounded), half)));
  return vmulq_f32(vfmaq_f32(first, first, excess), second);
}

VECTOR_FUNCTION exp_f32x4(float32x4_t x) {
  float32x4_t rounded;
  const float32x4_t excess = exp_parts(clamp_f32x4(x, -104.0f, 89.0f), &rounded);
  return exp_of_parts(excess, rounded);
}

VECTOR_FUNCTION expm1_f32x4(float32x4_t x) {
  float32x4_t rounded;
  const float32x4_t excess = exp_parts(clamp_f32x4(x, -104.0f, 89.0f), &rounded);
  const uint32x4_t small = vceqq_f32(rounded, vdupq_n_f32(EXPONENT_ROUNDER));
  return vbslq_f32(small, excess, vsubq_f32(exp_of_parts(excess, rounded), vdupq_n_f32(1.0f)));
}

VECTOR_FUNCTION sigmoid_f32x4(float32x4_t x) {
  const float32x4_t one = vdupq_n_f32(1.0f), e = bounded_exp_f32x4(vnegq_f32(vabsq_f32(x)));
  return ratio_f32x4(vbslq_f32(vcltq_f32(x, vdupq_n_f32(0.0f)), e, one), vaddq_f32(e, one));
}

// To about 4 digits, for fast_math.
VECTOR_FUNCTION rough_sigmoid_f32x4(float32x4_t x) {
  const float32x4_t bounded = clamp_f32x4(x, -89.0f, 87.0f);  // the lower end makes 2^n infinite, and the result 0
  const float32x4_t rounded = horner(bounded, EXPONENT_ROUNDER, vdupq_n_f32(-1.442695f));
  const float32x4_t r = vfmaq_f32(bounded, vsubq_f32(rounded, vdupq_n_f32(EXPONENT_ROUNDER)), vdupq_n_f32(0.6931472f));
  const float32x4_t e = horner(r, 1.0f, horner(r, -1.0001961f, horner(r, 0.5041334f, vdupq_n_f32(-0.16517869f))));
  return ratio_f32x4(vdupq_n_f32(1.0f), horner(e, 1.0f, power_of_two(rounded)));
}

VECTOR_FUNCTION log_f32x4(float32x4_t x) {
  const uint32x4_t tiny = vcltq_f32(x, vdupq_n_f32(0x1p-126f));
  const int32x4_t bits = vreinterpretq_s32_f32(vbslq_f32(tiny, vmulq_n_f32(x, 0x1p23f), x));
  const int32x4_t shift = vshrq_n_s32(vsubq_s32(bits, vreinterpretq_s32_f32(vdupq_n_f32(0.70710677f))), 23);
  const float32x4_t n = vcvtq_f32_s32(vsubq_s32(shift, vandq_s32(vreinterpretq_s32_u32(tiny), vdupq_n_s32(23))));
  const float32x4_t f = vsubq_f32(vreinterpretq_f32_s32(vsubq_s32(bits, vshlq_n_s32(shift, 23))), vdupq_n_f32(1.0f));
  float32x4_t p = horner(f, -0.16570495f, horner(f, 0.14917998f, horner(f, -0.14307643f, vdupq_n_f32(0.08734927f))));
  p = horner(f, -0.4999999f, horner(f, 0.3333395f, horner(f, -0.25001755f, horner(f, 0.1996207f, p))));
  p = vfmaq_f32(vfmaq_f32(f, vmulq_f32(f, f), p), n, vdupq_n_f32(0.6931472f));  // 0.707 <= 1 + f <= 1.415
  const uint32x4_t ordinary = vandq_u32(vcgtq_f32(x, vdupq_n_f32(0.0f)), vcltq_f32(x, vdupq_n_f32(INFINITY)));
  const float32x4_t special = vbslq_f32(vcltq_f32(x, vdupq_n_f32(0.0f)), vdupq_n_f32(NAN), x);
  return vbslq_f32(ordinary, p, vbslq_f32(vceqq_f32(x, vdupq_n_f32(0.0f)), vdupq_n_f32(-INFINITY), special));
}

VECTOR_FUNCTION log1p_f32x4(float32x4_t x) {
  const float32x4_t one = vdupq_n_f32(1.0f), sum = vaddq_f32(x, one), rounded = log_f32x4(sum);
  const float32x4_t lost = vsubq_f32(x, vsubq_f32(sum, one));
  return vbslq_f32(vcaltq_f32(x, one), vfmaq_f32(rounded, lost, rough_reciprocal_f32x4(sum)), rounded);
}

// The fits of tanh and erf pass 1 just before their ends, so that the last clamp gives exactly 1 from there on.
VECTOR_FUNCTION tanh_f32x4(float32x4_t x) {
  const float32x4_t t = clamp_f32x4(x, -9.0f, 9.0f), z = vmulq_f32(t, t);
  const float32x4_t p = horner(z, 0.0034968166f, horner(z, 2.0631283e-05f, vdupq_n_f32(1.3393009e-08f)));
  const float32x4_t q = horner(z, 0.02588157f, horner(z, 0.00032877162f, vdupq_n_f32(7.7903195e-07f)));
  const float32x4_t above = vmulq_f32(t, horner(z, 1.0f, horner(z, 0.13382034f, p)));
  return clamp_f32x4(ratio_f32x4(above, horner(z, 1.0f, horner(z, 0.4671535f, q))), -1.0f, 1.0f);
}

VECTOR_FUNCTION erf_f32x4(float32x4_t x) {
  const float32x4_t t = clamp_f32x4(x, -4.0f, 4.0f), z = vmulq_f32(t, t);
  const float32x4_t p = horner(z, 0.0038657777f, horner(z, 0.00028507807f, vdupq_n_f32(2.0046464e-06f)));
  const float32x4_t q = horner(z, 0.015173064f, horner(z, 0.0011828572f, vdupq_n_f32(3.7625636e-05f)));
  const float32x4_t above = vmulq_f32(t, horner(z, 1.1283791f, horner(z, 0.19302846f, horner(z, 0.05305522f, p))));
  const float32x4_t below = horner(z, 1.0f, horner(z, 0.5043996f, horner(z, 0.11515604f, q)));
  return clamp_f32x4(ratio_f32x4(above, below), -1.0f, 1.0f);
}

// Replace the lanes that the vector form of a function cannot serve by the C library's results.
VECTOR_FUNCTION mend_lanes(float32x4_t result, uint32x4_t wrong, float (*function)(float, float), float32x4_t x,
                           float32x4_t y) {
  if (__builtin_expect(!vget_lane_u64(vreinterpret_u64_u16(vmovn_u32(wrong)), 0), 1)) return result;
  for (int lane = 0; lane < 4; lane++)
    if (wrong[lane]) result[lane] = function(x[lane], y[lane]);
  return result;
}

static inline float shifted_sine(float x, float half_turns) { return half_turns ? cosf(x) : sinf(x); }

// sin(x + pi * half_turns), for half_turns of 0 or 0.5. Pi comes in pieces so short that their multiples are exact.
VECTOR_FUNCTION shifted_sine_f32x4(float32x4_t x, float half_turns) {
  const float32x4_t rounder = vdupq_n_f32(0x1.8p23f);
  const float32x4_t rounded = vaddq_f32(horner(x, half_turns, vdupq_n_f32(0.31830987f)), rounder);
  const float32x4_t n = vsubq_f32(vsubq_f32(rounded, rounder), vdupq_n_f32(half_turns));
  float32x4_t r = vfmsq_f32(vfmsq_f32(x, n, vdupq_n_f32(0x1.92p1f)), n, vdupq_n_f32(0x1.fb4p-11f));
  r = vfmsq_f32(vfmsq_f32(r, n, vdupq_n_f32(0x1.444p-23f)), n, vdupq_n_f32(0x1.68cp-38f));
  const float32x4_t z = vmulq_f32(r, r);  // |r| <= pi / 2
  const float32x4_t p = horner(z, 0.008333062f, horner(z, -0.0001980926f, vdupq_n_f32(2.6049795e-06f)));
  const float32x4_t sine = vmulq_f32(r, horner(z, 1.0f, horner(z, -0.1666666f, p)));
  const uint32x4_t bits = veorq_u32(vreinterpretq_u32_f32(sine), vshlq_n_u32(vreinterpretq_u32_f32(rounded), 31));
  const uint32x4_t huge = vcagtq_f32(x, vdupq_n_f32(8192.0f));
  const float32x4_t result = clamp_f32x4(vreinterpretq_f32_u32(bits), -1.0f, 1.0f);
  return mend_lanes(result, huge, shifted_sine, x, vdupq_n_f32(half_turns));
}

VECTOR_FUNCTION sin_f32x4(float32x4_t x) { return shifted_sine_f32x4(x, 0.0f); }
VECTOR_FUNCTION cos_f32x4(float32x4_t x) { return shifted_sine_f32x4(x, 0.5f); }

// The library takes negative bases, C's special cases, and whole powers of whole numbers, which must come out whole.
VECTOR_FUNCTION pow_f32x4(float32x4_t x, float32x4_t y) {
  const uint32x4_t whole = vandq_u32(vceqq_f32(x, vrndnq_f32(x)), vceqq_f32(y, vrndnq_f32(y)));
  const uint32x4_t trivial = vorrq_u32(vceqq_f32(x, vdupq_n_f32(1.0f)), vceqq_f32(y, vdupq_n_f32(0.0f)));
  const uint32x4_t negative = vcltq_s32(vreinterpretq_s32_f32(x), vdupq_n_s32(0));
  return mend_lanes(exp_f32x4(vmulq_f32(y, log_f32x4(x))), vorrq_u32(vorrq_u32(whole, trivial), negative), powf, x, y);
}
