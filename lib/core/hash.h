#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/core/bytes.h"

namespace lockstep {

/// XXH3, 64 bits. Chain calls through `seed` to hash several pieces. The stored formats depend on it.
uint64_t hash_bytes(ByteView bytes, uint64_t seed = 0);

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) { return hash_bytes(bytes_of(text), seed); }

/// Formats a hash as 16 lower-case hexadecimal digits.
std::string to_hex(uint64_t value);

/// Parses a hash. Throws an InputError if the text has anything but hexadecimal digits.
uint64_t from_hex(std::string_view text);

}  // namespace lockstep
