#pragma once

// Include before Highway in a *_simd.cpp file. On x86 we build AVX-512, AVX2 and a portable form: the other
// variants gain nothing for these kernels, and each one costs compile time.

#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#define HWY_BROKEN_EMU128 0
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)  // Sizeless vector types.
#define HWY_COMPILE_ONLY_STATIC
#endif
