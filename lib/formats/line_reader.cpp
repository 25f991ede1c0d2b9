#include "lib/formats/line_reader.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {

LineReader::LineReader(const Path& path) : in_(path) {}

int LineReader::next_byte() {
  if (position_ == buffer_.size()) {
    buffer_.resize(kMaxLineBytes);
    buffer_.resize(in_.read(buffer_));
    position_ = 0;
  }
  return position_ < buffer_.size() ? buffer_[position_++] : -1;
}

bool LineReader::read_line() {
  line_.clear();
  ++number_;
  int byte = next_byte();
  if (after_return_ && byte == '\n') byte = next_byte();
  for (; byte >= 0 && byte != '\n' && byte != '\r'; byte = next_byte()) {
    if (byte == 0) bad_input("{}: this is UTF-16 or not text at all; save the file as UTF-8", where());
    const uint8_t* const start = buffer_.data() + position_ - 1;
    const uint8_t* const end =
        std::find_if(start + 1, start + 1 + (buffer_.size() - position_), [](uint8_t next) { return next <= '\r'; });
    line_.append(reinterpret_cast<const char*>(start), end - start);
    position_ = end - buffer_.data();
    if (line_.size() > kMaxLineBytes) bad_input("{}: the line is longer than {} bytes", where(), kMaxLineBytes);
  }
  after_return_ = byte == '\r';
  // Strip a byte-order mark on any line, because joining files with cat leaves marks in the middle.
  if (line_.starts_with("\xef\xbb\xbf")) line_.erase(0, 3);
  return byte >= 0 || !line_.empty();
}

bool LineReader::next() {
  constexpr size_t kMostComments = 100;
  while (read_line()) {
    if (!line().empty() && line() != "#" && !line().starts_with("# ")) return true;
    if (line().size() > 1 && comments_.size() < kMostComments) comments_.emplace_back(line().substr(2));
  }
  return false;
}

bool LineReader::read_bytes(std::span<uint8_t> out) {
  for (uint8_t& place : out) {
    int byte = next_byte();
    if (std::exchange(after_return_, false) && byte == '\n') byte = next_byte();
    if (byte < 0) return false;
    place = static_cast<uint8_t>(byte);
  }
  return true;
}

std::string_view LineReader::line() const { return trim(line_); }

std::string LineReader::where() const { return fmt::format("{}:{}", in_.path().string(), number_); }

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields;
  std::string field;
  const auto end_field = [&] {
    if (separator != ' ' || !field.empty()) fields.emplace_back(trim(field));
    field.clear();
  };
  bool quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    if (quoted && line.substr(at).starts_with("\"\"")) {
      field += line[at++];
    } else if (letter == '"' && (quoted || trim(field).empty())) {
      quoted = !quoted;
    } else if (!quoted && (letter == separator || (separator == ' ' && letter == '\t'))) {
      end_field();
    } else {
      field += letter;
    }
  }
  end_field();
  return fields;
}

}  // namespace lockstep
