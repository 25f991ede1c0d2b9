#include "lib/ops/bf16/pair_product.h"

#include <cstring>

#include "lib/core/error.h"
#include "lib/device/bf16_unit.h"
#include "lib/ops/bf16/tile_product.h"

namespace lockstep::simd {

#if defined(__x86_64__)
namespace {

/// The instructions are written as assembly, because GCC's intrinsics do not tell the compiler that they touch memory.
struct AmxTiles {
  /// Makes all eight registers 16 rows of 64 bytes. LibTorch's oneDNN may have changed that since the last call.
  static void configure() {
    struct alignas(64) Configuration {
      std::array<uint8_t, 16> palette{1};
      std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kWanted;
    Configuration current;
    asm volatile("sttilecfg %0" : "=m"(current));
    if (std::memcmp(&current, &kWanted, sizeof(current)) != 0) asm volatile("ldtilecfg %0" : : "m"(kWanted));
  }

  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static void load(const void* from, int64_t row_bytes) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(kTile), "r"(from), "r"(row_bytes) : "memory");
  }
  template <int kTile>
  static void store(void* to, int64_t row_bytes) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(kTile), "r"(to), "r"(row_bytes) : "memory");
  }
  template <int kSums, int kLeft, int kRight>
  static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

}  // namespace

void multiply_on_amx(const PairProduct& product, Prefetch& prefetch) {
  AmxTiles::configure();
  TileProduct<AmxTiles>::multiply(product, prefetch);
}
#else
void multiply_on_amx(const PairProduct& /*product*/, Prefetch& /*prefetch*/) { fail("AMX needs an x86 processor"); }
#endif

void multiply(const PairProduct& product, Prefetch& prefetch) {
  const Bf16Unit unit = bf16_unit();
  if (unit == Bf16Unit::amx) {
    multiply_on_amx(product, prefetch);
  } else {
    multiply_in_vectors(product, prefetch, /*has_instruction=*/unit == Bf16Unit::avx512);
  }
}

}  // namespace lockstep::simd
