#include "lib/formats/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/core/notices.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

/// Instruments write such a row below the heading.
bool holds_units(const TableReader::Row& row) {
  static const std::set<std::string> units{"",  "m",  "mm",  "cm", "km", "um",   "ft",   "in",
                                           "s", "ms", "deg", "px", "kg", "unit", "units"};
  return std::ranges::all_of(row.fields,
                             [](const std::string& field) { return units.contains(TableReader::key_of(field)); });
}

/// Splits a line that may be a heading. It drops the marks of a comment, and keeps a unit with the name before it.
TableReader::Row as_heading(const std::string& text, size_t columns) {
  const bool is_comment = text.starts_with('%') || text.starts_with("//");
  TableReader::Row row =
      TableReader::split(text.substr(is_comment ? std::min(text.find_first_not_of("%/ "), text.size()) : 0));
  if (row.separator == ' ')
    std::erase_if(row.fields,
                  [](const std::string& field) { return field.starts_with('[') || field.starts_with('('); });
  // R gives its column of row names no name.
  if (text.starts_with('"') && row.fields.size() + 1 == columns) row.fields.emplace(row.fields.begin());
  return row;
}

}  // namespace

TableReader::TableReader(const Path& path, const std::vector<Test>& tests) : path_(path), lines_(path) {
  constexpr size_t kMostRowsAbove = 100;
  for (std::optional<Row> row; ahead_.size() <= kMostRowsAbove && (row = read());) {
    ahead_.push_back(std::move(*row));
    if (!tests.empty() && tests.front()(ahead_.back())) break;
  }
  for (const Test& is_data : tests) {
    const auto first = std::ranges::find_if(ahead_, is_data);
    if (first == ahead_.end()) continue;
    std::vector<Row> above(ahead_.begin(), first);
    ahead_.erase(ahead_.begin(), first);
    take_heading(std::move(above));
    return;
  }
}

void TableReader::take_heading(std::vector<Row> above) {
  const Row& first = ahead_.front();
  for (Row& row : above) row.fields = as_heading(row.text, first.fields.size()).fields;
  // A number in a row of two fields is a label or a value, whereas classes that are numbers may head many columns.
  const auto could_head = [&](const Row& row) {
    const auto numbers =
        std::ranges::count_if(row.fields, [](const std::string& field) { return parse_real(field).has_value(); });
    return row.fields.size() > 1 && (numbers == 0 || (row.fields.size() > 2 && numbers < std::ssize(row.fields)));
  };
  const auto matches = [&](const Row& row) { return could_head(row) && row.fields.size() == first.fields.size(); };
  const auto is_separated_alike = [&](const Row& row) {
    return could_head(row) && row.separator != ' ' && first.text.find(row.separator) != std::string::npos;
  };
  auto heading = std::find_if(above.rbegin(), above.rend(), matches);
  if (heading == above.rend()) heading = std::find_if(above.rbegin(), above.rend(), is_separated_alike);
  if (heading != above.rend() && std::next(heading) != above.rend() && matches(*std::next(heading)) &&
      holds_units(*heading))
    ++heading;
  if (heading != above.rend()) {
    heading_ = heading->fields;
    if (is_separated_alike(*heading)) separator_ = heading->separator;
    above.erase(std::next(heading).base());
  } else {
    for (const std::string& comment : lines_.comments()) {
      // A comment of as many words may also be a sentence, which has longer ones.
      const Row row = as_heading(comment, first.fields.size());
      if (matches(row) && !holds_units(row) &&
          (heading_.empty() || fmt::format("{}", fmt::join(heading_, " ")).size() > comment.size()))
        heading_ = row.fields;
    }
  }
  for (Row& row : ahead_) row.fields = split(row.text, separator_).fields;

  for (const Row& row : above) {
    if (const auto count = parse_integer(row.text)) count_line_ = count;
    const bool is_remark = parse_integer(row.text) || row.text.starts_with("//") || row.text.starts_with('#') ||
                           row.text.starts_with('%') || row.text.starts_with("sep=");
    if (!is_remark)
      note_warning("title of a table", fmt::format("{}:{}", path_.string(), row.line),
                   fmt::format("skipped '{:.60}', which stands above the table's first row", row.text));
  }
}

TableReader::Row TableReader::split(std::string_view line, std::optional<char> separator) {
  Row row{std::string(line), separator.value_or(' ')};
  for (const char candidate : {'\t', ';', ','}) {
    if (separator || line.find(candidate) == std::string_view::npos) continue;
    // It may occur only within quotes.
    if (row.fields = split_fields(line, candidate); row.fields.size() > 1) separator = row.separator = candidate;
  }
  if (row.fields.size() < 2) row.fields = split_fields(line, row.separator);
  while (!row.fields.empty() && row.fields.back().empty()) row.fields.pop_back();
  return row;
}

std::optional<TableReader::Row> TableReader::read() {
  while (lines_.next()) {
    if (lines_.line().find_first_not_of(",; \t\"") == std::string_view::npos) continue;  // A spreadsheet's empty row.
    Row row = split(lines_.line(), separator_);
    row.line = lines_.number();
    return row;
  }
  return std::nullopt;
}

bool TableReader::next() {
  if (ahead_.empty()) {
    std::optional<Row> row = read();
    if (row) row_ = std::move(*row);
    return row.has_value();
  }
  row_ = std::move(ahead_.front());
  ahead_.pop_front();
  return true;
}

std::string TableReader::key_of(std::string_view name) {
  std::string key = to_lower(name.substr(0, name.find_first_of("([")));
  std::erase_if(key, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return key;
}

std::vector<size_t> TableReader::columns_named(Names names) const {
  std::vector<size_t> columns;
  for (const std::string_view name : names) {
    for (size_t column = 0; column < heading_.size(); ++column) {
      if (key_of(heading_[column]) == name) columns.push_back(column);
    }
  }
  return columns;
}

std::string TableReader::describe(size_t column) const {
  return column < heading_.size() && !heading_[column].empty() ? fmt::format("'{:.40}'", heading_[column])
                                                               : std::to_string(column + 1);
}

std::string TableReader::where() const { return fmt::format("{}:{}", path_.string(), row_.line); }

std::optional<double> TableReader::number_in(const Row& row, size_t column) {
  if (column >= row.fields.size()) return std::nullopt;
  if (const auto value = parse_any_real(row.fields[column]); value || row.separator == ',') return value;
  std::string with_point = row.fields[column];
  std::ranges::replace(with_point, ',', '.');
  return parse_any_real(with_point);
}

}  // namespace lockstep
