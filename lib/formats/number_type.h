#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace lockstep {

/// The type of a number in a binary file.
struct NumberType {
  char kind = 'f';  ///< 'f' for float, 'i' for signed integer, 'u' for unsigned integer.
  int64_t size = 4;
  bool big_endian = false;

  bool is_known() const {
    if (kind == 'f') return size == 4 || size == 8;
    return (kind == 'i' || kind == 'u') && (size == 1 || size == 2 || size == 4 || size == 8);
  }

  double read(const uint8_t* bytes) const {
    uint64_t bits = 0;
    for (int64_t i = 0; i < size; ++i) bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    if (kind == 'f') return size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
    const int64_t spare = (64 - 8 * size) % 64;
    return kind == 'u' ? static_cast<double>(bits) : static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
  }

  /// `value` must fit the type.
  void write(double value, uint8_t* bytes) const {
    auto bits = static_cast<uint64_t>(std::llround(value));
    if (kind == 'f')
      bits = size == 4 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
    for (int64_t i = 0; i < size; ++i, bits >>= 8) bytes[big_endian ? size - 1 - i : i] = static_cast<uint8_t>(bits);
  }
};

}  // namespace lockstep
