// Functions of four floats. They follow C on infinities, NaN and zeros, and docs/numerics.md gives their errors.
// The coefficients are minimax fits of the relative error, over the intervals that the comments name.
#pragma once
#include <math.h>

#include "vector.h"

#define VECTOR_FUNCTION static inline __attribute__((always_inline)) float32x4_t

VECTOR_FUNCTION linear_f32x4(float32x4_t x, float offset, float slope) {
  return vfmaq_f32(vdupq_n_f32(offset), x, vdupq_n_f32(slope));
}

// The terms go in pairs, which takes fewer copies of constants than Horner's rule, and halves the chain of waits.
VECTOR_FUNCTION polynomial_f32x4(float32x4_t x, const float *c, int terms) {
  const float32x4_t square = vmulq_f32(x, x);
  float32x4_t sum = terms % 2 ? vdupq_n_f32(c[terms - 1]) : linear_f32x4(x, c[terms - 2], c[terms - 1]);
#pragma GCC unroll 4
  for (int k = (terms - 1) / 2 * 2 - 2; k >= 0; k -= 2) sum = vfmaq_f32(linear_f32x4(x, c[k], c[k + 1]), sum, square);
  return sum;
}

// The constant term comes first.
#define POLYNOMIAL(x, ...) \
  polynomial_f32x4(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

VECTOR_FUNCTION clamp_f32x4(float32x4_t x, float low, float high) {
  return vminq_f32(vmaxq_f32(x, vdupq_n_f32(low)), vdupq_n_f32(high));
}

// To 15 bits.
VECTOR_FUNCTION rough_reciprocal_f32x4(float32x4_t x) {
  const float32x4_t estimate = vrecpeq_f32(x);
  return vmulq_f32(estimate, vrecpsq_f32(x, estimate));
}

// To the last bit or so, in less time than a division, which ARMv7's vector unit lacks anyway.
VECTOR_FUNCTION reciprocal_f32x4(float32x4_t x) {
  const float32x4_t rough = rough_reciprocal_f32x4(x);
  return vmulq_f32(rough, vrecpsq_f32(x, rough));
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
  *rounded = linear_f32x4(x, EXPONENT_ROUNDER, 1.442695f);
  const float32x4_t n = vsubq_f32(*rounded, vdupq_n_f32(EXPONENT_ROUNDER));
  const float32x4_t r = vfmsq_f32(vfmsq_f32(x, n, vdupq_n_f32(0x1.62e4p-1f)), n, vdupq_n_f32(1.4286068e-6f));
  const float32x4_t rest = POLYNOMIAL(r, 0.4999923f, 0.16667116f, 0.04189027f, 0.0083125075f);  // |r| <= ln 2 / 2
  return vfmaq_f32(r, vmulq_f32(r, r), rest);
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

// Split x into r - n ln 2. Return r, and 2^n in *scale, which is infinite where the sigmoid underflows.
VECTOR_FUNCTION sigmoid_parts(float32x4_t x, float32x4_t *scale) {
  const float32x4_t bounded = clamp_f32x4(x, -89.0f, 87.0f);
  const float32x4_t rounded = linear_f32x4(bounded, EXPONENT_ROUNDER, -1.442695f);
  *scale = power_of_two(rounded);
  return vfmaq_f32(bounded, vsubq_f32(rounded, vdupq_n_f32(EXPONENT_ROUNDER)), vdupq_n_f32(0.6931472f));
}

VECTOR_FUNCTION sigmoid_f32x4(float32x4_t x) {
  float32x4_t scale;
  const float32x4_t one = vdupq_n_f32(1.0f), r = sigmoid_parts(x, &scale);
  const float32x4_t rest = POLYNOMIAL(r, 0.4999923f, -0.16667116f, 0.04189027f, -0.0083125075f);
  return reciprocal_f32x4(vfmaq_f32(one, scale, vfmaq_f32(vsubq_f32(one, r), vmulq_f32(r, r), rest)));
}

// To about 4 digits, for fast_math.
VECTOR_FUNCTION rough_sigmoid_f32x4(float32x4_t x) {
  float32x4_t scale;
  const float32x4_t r = sigmoid_parts(x, &scale), e = POLYNOMIAL(r, 1.0f, -1.0001961f, 0.5041334f, -0.16517869f);
  return rough_reciprocal_f32x4(vfmaq_f32(vdupq_n_f32(1.0f), scale, e));
}

// max(x, 0) - |x| Q(|x|). The normal distribution's tail Q is the 32nd power of a polynomial, which needs no division.
// This fit is of the absolute error. That of a lower power is ten times as large, and a transformer's layers add it up.
VECTOR_FUNCTION gelu_f32x4(float32x4_t x) {
  const float32x4_t t = vminq_f32(vabsq_f32(x), vdupq_n_f32(5.6f));
  float32x4_t q = POLYNOMIAL(t, 0.9785722f, -0.024401953f, -0.009417979f, -8.9720136e-4f, 2.4974692e-4f, -1.3068624e-5f);
  for (int squarings = 0; squarings < 5; squarings++) q = vmulq_f32(q, q);
  return vfmsq_f32(vmaxq_f32(x, vdupq_n_f32(0.0f)), t, q);
}

VECTOR_FUNCTION log_f32x4(float32x4_t x) {
  const uint32x4_t tiny = vcltq_f32(x, vdupq_n_f32(0x1p-126f));
  const int32x4_t bits = vreinterpretq_s32_f32(vbslq_f32(tiny, vmulq_n_f32(x, 0x1p23f), x));
  const int32x4_t shift = vshrq_n_s32(vsubq_s32(bits, vreinterpretq_s32_f32(vdupq_n_f32(0.70710677f))), 23);
  const float32x4_t n = vcvtq_f32_s32(vsubq_s32(shift, vandq_s32(vreinterpretq_s32_u32(tiny), vdupq_n_s32(23))));
  const float32x4_t f = vsubq_f32(vreinterpretq_f32_s32(vsubq_s32(bits, vshlq_n_s32(shift, 23))), vdupq_n_f32(1.0f));
  float32x4_t p = POLYNOMIAL(f, -0.4999999f, 0.3333395f, -0.25001755f, 0.1996207f, -0.16570495f, 0.14917998f,
                             -0.14307643f, 0.08734927f);
  p = vfmaq_f32(vfmaq_f32(f, vmulq_f32(f, f), p), n, vdupq_n_f32(0.6931472f));  // 0.707 <= 1 + f <= 1.415
  const uint32x4_t ordinary = vandq_u32(vcgtq_f32(x, vdupq_n_f32(0.0f)), vcltq_f32(x, vdupq_n_f32(INFINITY)));
  const float32x4_t special = vbslq_f32(vcltq_f32(x, vdupq_n_f32(0.0f)), vdupq_n_f32(NAN), x);
  return vbslq_f32(ordinary, p, vbslq_f32(vceqq_f32(x, vdupq_n_f32(0.0f)), vdupq_n_f32(-INFINITY), special));
}

VECTOR_FUNCTION log1p_f32x4(float32x4_t x) {
  const float32x4_t one = vdupq_n_f32(1.0f), sum = vaddq_f32(x, one), rounded = log_f32x4(sum);
  const float32x4_t lost = vsubq_f32(x, vsubq_f32(sum, one));
  return vbslq_f32(vcaltq_f32(x, one), vfmaq_f32(rounded, lost, reciprocal_f32x4(sum)), rounded);
}

// The fits of tanh and erf pass 1 just before their ends, so that the last clamp gives exactly 1 from there on.
VECTOR_FUNCTION tanh_f32x4(float32x4_t x) {
  const float32x4_t t = clamp_f32x4(x, -9.0f, 9.0f), z = vmulq_f32(t, t);
  const float32x4_t p = POLYNOMIAL(z, 1.0f, 0.13382034f, 0.0034968166f, 2.0631283e-5f, 1.3393009e-8f);
  const float32x4_t q = POLYNOMIAL(z, 1.0f, 0.4671535f, 0.02588157f, 3.2877162e-4f, 7.7903195e-7f);
  return clamp_f32x4(vmulq_f32(vmulq_f32(t, p), reciprocal_f32x4(q)), -1.0f, 1.0f);
}

VECTOR_FUNCTION erf_f32x4(float32x4_t x) {
  const float32x4_t t = clamp_f32x4(x, -4.0f, 4.0f), z = vmulq_f32(t, t);
  const float32x4_t p = POLYNOMIAL(z, 1.1283791f, 0.19302846f, 0.05305522f, 0.0038657777f, 2.8507807e-4f, 2.0046464e-6f);
  const float32x4_t q = POLYNOMIAL(z, 1.0f, 0.5043996f, 0.11515604f, 0.015173064f, 0.0011828572f, 3.7625636e-5f);
  return clamp_f32x4(vmulq_f32(vmulq_f32(t, p), reciprocal_f32x4(q)), -1.0f, 1.0f);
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
  const float32x4_t rounded = vaddq_f32(linear_f32x4(x, half_turns, 0.31830987f), rounder);
  const float32x4_t n = vsubq_f32(vsubq_f32(rounded, rounder), vdupq_n_f32(half_turns));
  float32x4_t r = vfmsq_f32(vfmsq_f32(x, n, vdupq_n_f32(0x1.92p1f)), n, vdupq_n_f32(0x1.fb4p-11f));
  r = vfmsq_f32(vfmsq_f32(r, n, vdupq_n_f32(0x1.444p-23f)), n, vdupq_n_f32(0x1.68cp-38f));
  const float32x4_t z = vmulq_f32(r, r);  // |r| <= pi / 2
  const float32x4_t sine = vmulq_f32(r, POLYNOMIAL(z, 1.0f, -0.1666666f, 0.008333062f, -1.980926e-4f, 2.6049795e-6f));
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
