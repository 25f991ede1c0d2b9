#include "lib/data/class_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/formats/line_reader.h"
#include "lib/formats/table.h"

namespace lockstep {
namespace {

using Row = TableReader::Row;

/// Returns the integers of a field, which may hold several, as "64 128 64" and "(64, 128, 64)" do.
std::optional<std::vector<int64_t>> integers_in(std::string field) {
  std::ranges::replace_if(
      field, [](char letter) { return std::string_view("()[],:").find(letter) != std::string_view::npos; }, ' ');
  std::vector<int64_t> numbers;
  for (const std::string& part : split_fields(field, ' ')) {
    const std::optional<int64_t> number = parse_integer(part);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

Colour colour_of(std::span<const int64_t> levels) {
  for (const int64_t level : levels) {
    if (level < 0 || level > 255) bad_input("the colour has the level {}, outside 0 to 255", level);
  }
  return {static_cast<uint8_t>(levels[0]), static_cast<uint8_t>(levels[1]), static_cast<uint8_t>(levels[2])};
}

Colour colour_of(const std::string& text) {
  if (const auto levels = integers_in(text); levels && levels->size() == 3) return colour_of(*levels);
  const std::optional<Colour> colour = parse_hex_colour(text.starts_with('#') ? text : "#" + text);
  if (!colour) bad_input("'{}' is not a colour such as #3C1098", text);
  return *colour;
}

/// CVAT's labelmap.txt has lines of NAME:R,G,B:PARTS:ACTIONS.
std::optional<ClassLine> parse_cvat_line(const std::string& text) {
  const std::vector<std::string> fields = split_fields(text, ':');
  const auto levels =
      fields.size() >= 2 && std::ranges::count(fields[1], ',') == 2 ? integers_in(fields[1]) : std::nullopt;
  if (!levels || levels->size() != 3) return std::nullopt;
  return ClassLine{.name = fields[0], .colour = colour_of(*levels)};
}

/// Tells a row's name, value and colour by their forms. It sets `has_more_text` if it passes over columns of text.
ClassLine parse_by_form(const Row& row, bool& has_more_text) {
  if (const auto line = parse_cvat_line(row.text)) return *line;
  ClassLine line;
  std::vector<std::string> words;
  std::vector<int64_t> numbers;
  for (const std::string& field : row.fields) {
    if (const auto integers = integers_in(field)) {
      numbers.insert(numbers.end(), integers->begin(), integers->end());
    } else if (field.starts_with('#')) {
      line.colour = colour_of(field);
    } else if (!words.empty() && row.separator != ' ' && (line.colour || !numbers.empty())) {
      has_more_text = true;
    } else {
      words.push_back(field);
    }
  }
  // The 2 of "zone 2" is part of its name.
  if (row.separator == ' ' && numbers.size() == 1 && !line.colour && !integers_in(row.fields[0])) return {row.text};
  line.name = fmt::format("{}", fmt::join(words, " "));
  if (numbers.size() % 3 == 1) line.value = numbers.front();
  if (numbers.size() % 3 == 2 || numbers.size() > (line.colour ? 1 : 4) || line.name.empty()) {
    bad_input("expected a name, with a mask value, a colour as #3C1098 or R G B, or both; but found '{}'", row.text);
  }
  if (numbers.size() >= 3) line.colour = colour_of(std::span(numbers).last(3));
  return line;
}

bool has_value_or_colour(const Row& row) try {
  bool has_more_text = false;
  const ClassLine line = parse_by_form(row, has_more_text);
  return line.value || line.colour;
} catch (const InputError&) {
  return true;
}

/// The columns that a heading names.
struct Columns {
  std::vector<size_t> name;
  std::vector<size_t> value;
  std::vector<size_t> colour;  ///< One column, or one for each of red, green and blue.

  /// Returns nothing unless the heading accounts for the name and for a value or a colour of the current row.
  static std::optional<Columns> of(const TableReader& table) {
    const Row& row = table.row();
    if (row.separator == ' ' && row.fields.size() != table.heading().size()) return std::nullopt;
    Columns columns{table.columns_named({"name", "classname", "labelname", "class", "label", "category", "title"}),
                    table.columns_named({"value", "pixelvalue", "maskvalue", "id", "classid", "labelid", "index",
                                         "code", "number", "class", "label"}),
                    table.columns_named({"r", "red", "g", "green", "b", "blue"})};
    const auto is_integer = [&](size_t column) {
      return column < row.fields.size() && parse_integer(row.fields[column]);
    };
    std::erase_if(columns.name, is_integer);
    std::erase_if(columns.value, std::not_fn(is_integer));
    // Under these names, anything but a number is a mistake.
    if (columns.value.empty()) columns.value = table.columns_named({"value", "pixelvalue", "maskvalue"});
    if (columns.colour.size() != 3) {
      columns.colour =
          table.columns_named({"colour", "color", "rgb", "hex", "colourrgb", "colorrgb", "hexcolour", "hexcolor"});
      columns.colour.resize(std::min<size_t>(columns.colour.size(), 1));
    }
    // A colour of three fields may stand under one name.
    if (row.fields.size() > table.heading().size() || columns.name.empty() ||
        (columns.value.empty() && columns.colour.empty()))
      return std::nullopt;
    return columns;
  }

  ClassLine parse(const TableReader& table) const {
    const auto field = [&](size_t column) -> const std::string& {
      if (column >= table.row().fields.size() || table.row().fields[column].empty())
        bad_input("'{}' has nothing in the column {}", table.row().text, table.describe(column));
      return table.row().fields[column];
    };
    ClassLine line{field(name[0])};
    if (!value.empty()) line.value = parse_integer(field(value[0]));
    if (!value.empty() && !line.value)
      bad_input("the column {} has '{}', but must be a whole number", table.describe(value[0]), field(value[0]));
    if (colour.size() == 1) line.colour = colour_of(field(colour[0]));
    if (colour.size() == 3)
      line.colour = colour_of(fmt::format("{} {} {}", field(colour[0]), field(colour[1]), field(colour[2])));
    return line;
  }
};

bool is_word_of_heading(const std::string& word) {
  static const std::set<std::string> keys{"name",      "names",      "class", "classes",
                                          "classname", "classnames", "label", "labels"};
  return keys.contains(TableReader::key_of(word));
}

/// A list of names has no form that tells a heading from a class.
void warn_if_heading(const std::string& name, const Path& path) {
  if (is_word_of_heading(name))
    note_warning(
        "heading of a class list", path,
        fmt::format("the line '{}' is taken as a class; if it is a heading, remove it and any title above it", name));
}

void check_fits(const ClassLine& line, const std::vector<ClassLine>& earlier_lines, const Row& row) {
  for (const ClassLine& earlier : earlier_lines) {
    if (line.value.has_value() != earlier.value.has_value() || line.colour.has_value() != earlier.colour.has_value())
      bad_input("'{}' has other columns than the lines before it", row.text);
    if (line.value ? line.value == earlier.value : line.colour && line.colour == earlier.colour)
      bad_input("'{}' has the same value or colour as '{}'", line.name, earlier.name);
  }
}

/// Reads lines such as "road 2" as names with values, if all lines have that form and the names differ. Otherwise the
/// number is part of the name, as in "zone 1" and "zone 2". The first line may be a heading.
void split_off_values(std::vector<ClassLine>& lines) {
  std::vector<ClassLine> split;
  std::set<std::string> names;
  std::set<int64_t> values;
  for (const ClassLine& line : lines) {
    const std::vector<std::string> words = split_fields(line.name, ' ');
    const bool is_heading = &line == lines.data() && words.size() == 2 && is_word_of_heading(words[0]);
    const std::optional<int64_t> value =
        words.size() > 1 && !line.value && !line.colour ? parse_integer(words.back()) : std::nullopt;
    if (!value && is_heading) continue;
    std::string name(trim(line.name.substr(0, line.name.find_last_of(" \t"))));
    if (name.ends_with(':')) name.pop_back();
    if (!value || !names.insert(name).second || !values.insert(*value).second) return;
    split.push_back({name, value});
  }
  lines = std::move(split);
}

/// Returns the names of a table such as "id,name", "0,cat", "1,dog" in the order of their numbers, or nothing if the
/// lines are no such table. It may have a title and a heading.
std::optional<std::vector<std::string>> names_by_number(const std::vector<std::string>& lines) {
  constexpr size_t kMostLinesAbove = 2;
  std::map<int64_t, std::string> names;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Row row = TableReader::split(lines[i]);
    const bool has_columns = row.separator != ' ' && row.fields.size() > 1;
    const size_t column = has_columns && !parse_integer(row.fields[0]) ? 1 : 0;
    const std::optional<int64_t> number = has_columns ? parse_integer(row.fields[column]) : std::nullopt;
    if (number ? !names.emplace(*number, row.fields[1 - column]).second : !names.empty() || i >= kMostLinesAbove)
      return std::nullopt;
  }
  if (names.size() < 2 || names.begin()->first != 0 || names.rbegin()->first != std::ssize(names) - 1)
    return std::nullopt;
  std::vector<std::string> ordered(names.size());
  for (const auto& [number, name] : names) ordered[number] = name;
  return ordered;
}

/// Stops after `most_classes` + 1 lines, because each line is compared with all earlier ones.
std::vector<ClassLine> read_table(const Path& path, int64_t most_classes) {
  std::vector<ClassLine> lines;
  std::optional<Columns> columns;
  bool has_more_text = false;
  for (TableReader table(path, {has_value_or_colour}); std::ssize(lines) <= most_classes && table.next();) {
    if (lines.empty()) columns = Columns::of(table);
    if (lines.empty() && columns && columns->value.size() > 1)
      note_warning("columns of a class table", path,
                   fmt::format("took the masks' values from the column {}, and not from {}",
                               table.describe(columns->value[0]), table.describe(columns->value[1])));
    with_context(table.where(), [&] {
      ClassLine line = columns ? columns->parse(table) : parse_by_form(table.row(), has_more_text);
      check_fits(line, lines, table.row());
      if (!line.value && !line.colour && lines.size() < 3) warn_if_heading(line.name, path);
      lines.push_back({composed(line.name), line.value, line.colour});
    });
  }
  split_off_values(lines);
  if (has_more_text)
    note("text in a class table", path,
         "took the first text of each row as the class's name, and passed over the rest");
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
  for (LineReader lines(path); lines.next();) {
    if (lines.line().find_first_not_of(",; \t") == std::string_view::npos) continue;  // A spreadsheet's empty row.
    names.push_back(composed(std::string(lines.line())));
    if (names.size() <= 3) warn_if_heading(names.back(), path);
  }
  return names_by_number(names).value_or(names);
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
