#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/input_stream.h"

namespace lockstep {

/// Reads a text file line by line in bounded memory. It accepts any line ending and a UTF-8 byte-order mark, and skips
/// blank lines and comments that begin with "# ".
class LineReader {
 public:
  static constexpr size_t kMaxLineBytes = 1 << 16;

  explicit LineReader(const Path& path);

  /// Moves to the next line; false at the end.
  bool next();

  /// The current line, without leading and trailing white space.
  std::string_view line() const;

  /// Fills `out` with what follows the line, for binary data after a header. False if the file ends first.
  bool read_bytes(std::span<uint8_t> out);

  /// Returns "FILE:LINE", for messages.
  std::string where() const;
  int64_t number() const { return number_; }
  /// The first comments that next() has skipped, without their "#".
  const std::vector<std::string>& comments() const { return comments_; }

 private:
  bool read_line();
  int next_byte();

  InputStream in_;
  std::vector<uint8_t> buffer_;
  size_t position_ = 0;
  bool after_return_ = false;
  std::string line_;
  int64_t number_ = 0;
  std::vector<std::string> comments_;
};

/// Splits at `separator`, or at runs of white space if that is ' '. Fields are trimmed, and may be quoted as in CSV.
std::vector<std::string> split_fields(std::string_view line, char separator);

}  // namespace lockstep
