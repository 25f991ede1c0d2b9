#include "lib/ops/bf16/pair_product.h"

#include <algorithm>
#include <cstring>

#include "lib/core/error.h"
#include "lib/device/bf16_unit.h"
#include "lib/ops/bf16/tile_product.h"

namespace lockstep::simd {

namespace {

/// AMX's instructions, as Intel's manual defines them, for eight tiles of 16 rows of 64 bytes.
struct EmulatedTiles {
  using Row = std::array<float, 16>;
  static inline thread_local std::array<std::array<Row, 16>, 8> tiles;

  template <int kTile>
  static void zero() {
    tiles[kTile] = {};
  }
  template <int kTile>
  static void load(const void* from, int64_t row_bytes) {
    for (int i = 0; i < 16; ++i)
      std::memcpy(&tiles[kTile][i], static_cast<const char*>(from) + i * row_bytes, sizeof(Row));
  }
  template <int kTile>
  static void store(void* to, int64_t row_bytes) {
    for (int i = 0; i < 16; ++i) std::memcpy(static_cast<char*>(to) + i * row_bytes, &tiles[kTile][i], sizeof(Row));
  }
  template <int kSums, int kLeft, int kRight>
  static void multiply_add() {
    for (int i = 0; i < 16; ++i) {
      for (int k = 0; k < 16; ++k) {
        const auto left = std::bit_cast<Pair>(tiles[kLeft][i][k]);
        for (int j = 0; j < 16; ++j) {
          const auto right = std::bit_cast<Pair>(tiles[kRight][k][j]);
          tiles[kSums][i][j] +=
              to_float(left.first) * to_float(right.first) + to_float(left.second) * to_float(right.second);
        }
      }
    }
  }
};

#if defined(__x86_64__)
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

void multiply_on_amx(const PairProduct& product, Prefetch& prefetch) {
  AmxTiles::configure();
  TileProduct<AmxTiles>::multiply(product, prefetch);
}
#else
void multiply_on_amx(const PairProduct& /*product*/, Prefetch& /*prefetch*/) { fail("AMX needs an x86 processor"); }
#endif

}  // namespace

std::vector<Step> steps_through(int64_t terms) {
  std::vector<Step> steps;
  for (int64_t term = 0; term < terms; term += kStepTerms)
    steps.push_back(
        {term, static_cast<int32_t>(term / 2), static_cast<int32_t>(std::min(kGroup, (terms - term + 1) / 2))});
  return steps;
}

bool multiplies_tiles() { return bf16_unit() == Bf16Unit::amx || bf16_unit() == Bf16Unit::emulated_amx; }

void multiply(const PairProduct& product, Prefetch& prefetch) {
  const Bf16Unit unit = bf16_unit();
  if (unit == Bf16Unit::amx) {
    multiply_on_amx(product, prefetch);
  } else if (unit == Bf16Unit::emulated_amx) {
    TileProduct<EmulatedTiles>::multiply(product, prefetch);
  } else {
    multiply_in_vectors(product, prefetch, /*has_instruction=*/unit == Bf16Unit::avx512);
  }
}

}  // namespace lockstep::simd
