// Makes packed weights of the shorter forms in which a large program stores them. It runs once, as the program loads.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#define UNPACKING static inline __attribute__((always_inline, unused))

typedef enum { AS_UINT8, AS_INT16, AS_FLOAT16, AS_FLOAT32 } number_type;

enum { LINE_FLOATS = 16, TAPS = 3, MOST_POINTS = 6 };

// For finite values. It needs no instruction for halves, and no setting for subnormal numbers changes it.
UNPACKING float widened_half(uint16_t half) {
  const uint32_t magnitude = half & 0x7FFF;
  const union { float value; uint32_t bits; } subnormal = {(int32_t)magnitude * 0x1p-24f};
  const uint32_t bits = magnitude < 0x400 ? subnormal.bits : (magnitude << 13) + ((127 - 15) << 23);
  const union { uint32_t bits; float value; } whole = {bits | (uint32_t)(half & 0x8000) << 16};
  return whole.value;
}

UNPACKING void load_line(float *restrict values, const void *restrict from, number_type type, size_t first) {
  for (size_t k = 0; k < LINE_FLOATS; k++) {
    if (type == AS_UINT8) values[k] = ((const uint8_t *)from)[first + k];
    if (type == AS_FLOAT16) values[k] = widened_half(((const uint16_t *)from)[first + k]);
    if (type == AS_FLOAT32) values[k] = ((const float *)from)[first + k];
  }
}

UNPACKING void narrow_line(void *restrict to, number_type type, size_t first, const float *restrict values) {
  for (size_t k = 0; k < LINE_FLOATS; k++) {
    if (type == AS_INT16) ((int16_t *)to)[first + k] = (int16_t)values[k];
#ifdef __aarch64__
    if (type == AS_FLOAT16) ((__fp16 *)to)[first + k] = values[k];
#endif
  }
}

static __attribute__((noinline, unused)) void widen_halves(void *to, const void *from, size_t count) {
  const size_t rest = count % LINE_FLOATS, whole = count - rest;
  for (size_t done = 0; done < whole; done += LINE_FLOATS) load_line((float *)to + done, from, AS_FLOAT16, done);
  for (size_t k = 0; k < rest; k++) ((float *)to)[whole + k] = widened_half(((const uint16_t *)from)[whole + k]);
}

static __attribute__((noinline, unused)) void widen_bfloat16(void *restrict to, const void *restrict from, size_t count) {
  for (size_t k = 0; k < count; k++) ((uint32_t *)to)[k] = (uint32_t)((const uint16_t *)from)[k] << 16;
}

// Winograd's transform of 3x3 filters. Both forms start with the same records. Then each of the nine taps, or each point,
// has `count` weights in the same order, in whole lines. Sums of integers stay far below 2^24, so floats hold them exactly.
typedef struct {
  size_t record_bytes, count, points;  // `points` is along one axis
  float offset;                        // what each stored tap lacks
  float matrix[MOST_POINTS][TAPS];
} filter_transform;

typedef float line __attribute__((vector_size(4 * LINE_FLOATS)));

// The first and the last point take one tap each. The others come in pairs, which differ in the middle tap's sign.
UNPACKING void transform_axis(line *restrict to, size_t stride, const line *restrict taps, const float (*restrict matrix)[TAPS], size_t points) {
  to[0] = matrix[0][0] * taps[0], to[(points - 1) * stride] = matrix[points - 1][2] * taps[2];
  for (size_t point = 1; point < points - 1; point += 2) {
    const line even = matrix[point][0] * taps[0] + matrix[point][2] * taps[2], odd = matrix[point][1] * taps[1];
    to[point * stride] = even + odd, to[(point + 1) * stride] = even - odd;
  }
}

UNPACKING void transform_filters(char *to, number_type wanted, const char *from, number_type stored, const filter_transform t) {
  memcpy(to, from, t.record_bytes);
  to += t.record_bytes, from += t.record_bytes;
  for (size_t first = 0; first < t.count; first += LINE_FLOATS) {
    line column[TAPS], rows[MOST_POINTS][TAPS], points[MOST_POINTS];
    for (size_t x = 0; x < TAPS; x++) {
#pragma GCC unroll 3
      for (size_t y = 0; y < TAPS; y++) {
        load_line((float *)&column[y], from, stored, (y * TAPS + x) * t.count + first);
        if (stored == AS_UINT8) column[y] += t.offset;
      }
      transform_axis(&rows[0][x], TAPS, column, t.matrix, t.points);
    }
    for (size_t y = 0; y < t.points; y++) {
      const size_t start = y * t.points * t.count + first;
      if (wanted == AS_FLOAT32) {
        transform_axis((line *)((float *)to + start), t.count / LINE_FLOATS, rows[y], t.matrix, t.points);
      } else {
        transform_axis(points, 1, rows[y], t.matrix, t.points);
        for (size_t x = 0; x < t.points; x++) narrow_line(to, wanted, start + x * t.count, (const float *)&points[x]);
      }
    }
  }
}

#define TRANSFORM_FILTERS(name, stored, wanted)                                                               \
  static __attribute__((noinline, unused)) void name(void *to, const void *from, const filter_transform *t) { \
    transform_filters(to, wanted, from, stored, *t);                                                          \
  }
TRANSFORM_FILTERS(transform_filters_u8_to_s16, AS_UINT8, AS_INT16)
TRANSFORM_FILTERS(transform_filters_f16_to_f16, AS_FLOAT16, AS_FLOAT16)
TRANSFORM_FILTERS(transform_filters_f16_to_f32, AS_FLOAT16, AS_FLOAT32)
TRANSFORM_FILTERS(transform_filters_f32_to_f32, AS_FLOAT32, AS_FLOAT32)

// Gives back the whole pages of a stored form, which nothing reads again.
static __attribute__((unused)) void forget_stored(const void *from, size_t bytes) {
#ifdef MADV_DONTNEED
  const uintptr_t largest_page = 1 << 16;
  const uintptr_t first = ((uintptr_t)from + largest_page - 1) & -largest_page, end = ((uintptr_t)from + bytes) & -largest_page;
  if (first < end) madvise((void *)first, end - first, MADV_DONTNEED);
#else
  (void)from, (void)bytes;
#endif
}
