#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

/// The whole text must be the number. A whole number may also be written as 1e3 or 3.0.
std::optional<int64_t> parse_integer(std::string_view text);
/// The whole text must be a finite number.
std::optional<double> parse_real(std::string_view text);
/// The same, but it may be nan or inf.
std::optional<double> parse_any_real(std::string_view text);

/// "; did you mean 'x'?" if one of `known` is close to `word`, else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

/// 1234567 as "1,234,567".
std::string format_count(int64_t count);
/// With a singular or plural noun: "1 rank", "2 ranks", "3 micro-batches".
std::string format_count(int64_t count, std::string_view noun);
/// "512 B", "1.5 MiB".
std::string format_bytes(int64_t bytes);
/// "7.25 samples/s", "1,540 samples/s".
std::string format_rate(double samples_per_second);
/// "4.2 s", "3 min 05 s", "2 h 10 min".
std::string format_duration(double seconds);

}  // namespace lockstep
