#include "lib/device/bf16_unit.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "lib/core/error.h"
#include "lib/core/process.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace lockstep {
namespace {

#if defined(__x86_64__)
bool can_use_amx() {
  constexpr unsigned kBf16AndTiles = 1U << 22U | 1U << 24U;
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0 || (edx & kBf16AndTiles) != kBf16AndTiles) return false;
  // Linux 5.16 and later save the tile registers, but only for a process that has asked for them.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

bool can_use_avx512() { return __builtin_cpu_supports("avx512bf16"); }
bool is_avx512_fast() { return !__builtin_cpu_is("intel"); }
#else
bool can_use_amx() { return false; }
bool can_use_avx512() { return false; }
bool is_avx512_fast() { return false; }
#endif

Bf16Unit choose_unit() {
  const std::vector<Bf16Unit>& supported = supported_bf16_units();
  const std::string wanted = environment_variable("LOCKSTEP_BF16_UNIT").value_or("");
  if (wanted.empty())
    return supported.back() == Bf16Unit::avx512 && !is_avx512_fast() ? Bf16Unit::emulated : supported.back();
  std::vector<std::string_view> names;
  for (const Bf16Unit unit : supported) {
    if (name_of(unit) == wanted) return unit;
    names.push_back(name_of(unit));
  }
  bad_input("LOCKSTEP_BF16_UNIT is '{}', but on this processor it must be unset or one of: {}", wanted,
            fmt::join(names, ", "));
}

std::atomic<Bf16Unit>& current_unit() {
  static std::atomic<Bf16Unit> unit = choose_unit();
  return unit;
}

}  // namespace

const std::vector<Bf16Unit>& supported_bf16_units() {
  static const std::vector<Bf16Unit> units = [] {
    std::vector found{Bf16Unit::emulated_amx, Bf16Unit::emulated};
    if (can_use_avx512()) found.push_back(Bf16Unit::avx512);
    if (can_use_amx()) found.push_back(Bf16Unit::amx);
    return found;
  }();
  return units;
}

Bf16Unit bf16_unit() { return current_unit(); }

void use_bf16_unit(Bf16Unit unit) {
  if (std::ranges::count(supported_bf16_units(), unit) == 0) fail("this processor cannot run {}", name_of(unit));
  current_unit() = unit;
}

std::string_view name_of(Bf16Unit unit) {
  constexpr std::array<std::string_view, 4> kNames{"emulated_amx", "emulated", "avx512", "amx"};
  return kNames.at(static_cast<size_t>(unit));
}

}  // namespace lockstep
