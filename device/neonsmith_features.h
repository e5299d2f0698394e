// Compares the instructions that the compiler was allowed with those that Linux reports for this core.
#pragma once
#include <stddef.h>
#if defined(__aarch64__) || defined(__arm__)
#include <sys/auxv.h>
#endif

// The bits are those of the kernel's asm/hwcap.h.
#define NEONSMITH_REQUIRE(word, bit, name) \
  if (!(getauxval(word) >> (bit) & 1)) return name

static inline const char *neonsmith_missing_feature(void) {
#if defined(__aarch64__)
#ifdef __ARM_FEATURE_DOTPROD
  NEONSMITH_REQUIRE(AT_HWCAP, 20, "dotprod");
#endif
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
  NEONSMITH_REQUIRE(AT_HWCAP, 10, "fp16");
#endif
#ifdef __ARM_FEATURE_QRDMX
  NEONSMITH_REQUIRE(AT_HWCAP, 12, "rdm");
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  NEONSMITH_REQUIRE(AT_HWCAP2, 13, "i8mm");
#endif
#elif defined(__arm__)
#ifdef __ARM_NEON
  NEONSMITH_REQUIRE(AT_HWCAP, 12, "neon");
#endif
#ifdef __ARM_FEATURE_FMA
  NEONSMITH_REQUIRE(AT_HWCAP, 16, "fma");
#endif
#ifdef __ARM_FEATURE_IDIV
  NEONSMITH_REQUIRE(AT_HWCAP, 17, "idiv");
#endif
#endif
  return NULL;
}
