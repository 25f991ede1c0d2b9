#include "lib/data/class_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/line_reader.h"

namespace lockstep {
namespace {

ClassLine parse_table_line(std::string_view text) {
  const size_t mark = text.find_first_of("\t;,");
  const char separator = mark == std::string_view::npos              ? ' '
                         : text.find('\t') != std::string_view::npos ? '\t'
                                                                     : text[mark];
  ClassLine line;
  std::vector<std::string> words;
  std::vector<int64_t> numbers;
  for (const std::string& field : split_fields(text, separator)) {
    // "64 128 64" may be one column.
    const std::vector<std::string> parts = split_fields(field, ' ');
    if (std::ranges::all_of(parts, [](const std::string& part) { return parse_integer(part).has_value(); })) {
      for (const std::string& part : parts) numbers.push_back(parse_integer(part).value());
    } else if (field.starts_with('#')) {
      line.colour = parse_hex_colour(field);
      if (!line.colour) bad_input("'{}' is not a colour such as #3C1098", field);
    } else {
      words.push_back(field);
    }
  }
  // The 2 of "zone 2" is part of its name.
  if (separator == ' ' && numbers.size() == 1 && !line.colour && !parse_integer(text.substr(0, text.find(' '))))
    return {std::string(text)};
  line.name = fmt::format("{}", fmt::join(words, " "));
  if (numbers.size() % 3 == 1) line.value = numbers.front();
  if (numbers.size() % 3 == 2 || numbers.size() > (line.colour ? 1 : 4) || line.name.empty()) {
    bad_input("expected a name, with a mask value, a colour as #3C1098 or R G B, or both; but found '{}'", text);
  }
  for (size_t band = 0; numbers.size() >= 3 && band < 3; ++band) {
    const int64_t level = numbers[numbers.size() - 3 + band];
    if (level < 0 || level > 255) bad_input("the colour has the level {}, outside 0 to 255", level);
    (band == 0 ? line.colour.emplace() : *line.colour)[band] = static_cast<uint8_t>(level);
  }
  return line;
}

/// Stops after `most_classes` + 1 lines, because each line is compared with all earlier ones.
std::vector<ClassLine> read_table(const Path& path, int64_t most_classes) {
  std::vector<ClassLine> lines;
  for (LineReader reader(path); reader.next();) {
    if (reader.line().find_first_not_of(",; \t") == std::string_view::npos) continue;  // A spreadsheet's empty row.
    const ClassLine line = with_context(reader.where(), [&] { return parse_table_line(reader.line()); });
    const bool has_columns = line.value || line.colour;
    if (has_columns && lines.size() == 1 && !lines[0].value && !lines[0].colour) lines.clear();  // That was a heading.
    if (!lines.empty() && (line.value.has_value() != lines[0].value.has_value() ||
                           line.colour.has_value() != lines[0].colour.has_value())) {
      bad_input("{}: '{}' has other columns than the lines before it", reader.where(), reader.line());
    }
    for (const ClassLine& earlier : lines) {
      if (line.value ? line.value == earlier.value : line.colour && line.colour == earlier.colour) {
        bad_input("{}: '{}' has the same value or colour as '{}'", reader.where(), line.name, earlier.name);
      }
    }
    lines.push_back(line);
    if (std::ssize(lines) > most_classes) break;
  }
  return lines;
}

}  // namespace

ClassList parse_class_list(const std::string& text, const ClassListRules& rules) {
  ClassList classes;
  const std::optional<int64_t> number = parse_integer(text);
  if (!number && rules.has_mask_columns) {
    classes.lines = read_table(text, rules.most);
  } else if (!number) {
    for (std::string& name : read_class_name_lines(text)) classes.lines.push_back({std::move(name)});
  }
  classes.count = number.value_or(std::ssize(classes.lines));
  if (classes.count < rules.fewest || classes.count > rules.most) {
    bad_input("--classes {} must give from {} to {} classes, but gives {}", text, rules.fewest, rules.most,
              classes.count > rules.most ? "more" : std::to_string(classes.count));
  }
  return classes;
}

std::vector<std::string> read_class_name_lines(const Path& path) {
  std::vector<std::string> names;
  for (LineReader lines(path); lines.next();) names.emplace_back(lines.line());
  return names;
}

std::optional<Colour> parse_hex_colour(std::string_view text) {
  uint32_t value = 0;
  if (text.size() != 7 || text[0] != '#' ||
      std::from_chars(&text[1], text.data() + 7, value, 16).ptr != text.data() + 7) {
    return std::nullopt;
  }
  return Colour{static_cast<uint8_t>(value >> 16), static_cast<uint8_t>(value >> 8), static_cast<uint8_t>(value)};
}

}  // namespace lockstep
