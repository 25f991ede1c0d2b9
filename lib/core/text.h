#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

/// Replaces control characters by escapes such as \n and \x1b, so that a user's text can neither start a line of a log
/// nor steer a terminal. With `keeps_lines`, line breaks stay.
std::string printable(std::string_view text, bool keeps_lines = false);

/// Parses an integer, which may also be written as 1e3 or 3.0. Returns nullopt unless the whole text is the number.
std::optional<int64_t> parse_integer(std::string_view text);
/// Parses a real number. Returns nullopt unless the whole text is a finite number.
std::optional<double> parse_real(std::string_view text);
/// Like parse_real(), but also accepts nan and inf.
std::optional<double> parse_any_real(std::string_view text);

/// Returns "; did you mean 'x'?" if one of `known` is close to `word`, and otherwise an empty string.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

/// Formats 1234567 as "1,234,567".
std::string format_count(int64_t count);
/// Formats a count with a singular or plural noun: "1 rank", "2 ranks", "3 micro-batches".
std::string format_count(int64_t count, std::string_view noun);
/// Formats a size: "512 B", "1.5 MiB".
std::string format_bytes(int64_t bytes);
/// Formats a throughput: "7.25 samples/s", "1,540 samples/s".
std::string format_rate(double samples_per_second);
/// Formats a duration: "4.2 s", "3 min 05 s", "2 h 10 min".
std::string format_duration(double seconds);

}  // namespace lockstep
