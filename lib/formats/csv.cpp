#include "lib/formats/csv.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {

CsvReader::CsvReader(const Path& path, std::vector<std::string> wanted) : lines_(path), wanted_(std::move(wanted)) {
  if (!lines_.next()) bad_input("{} is empty; expected the columns {}", path.string(), fmt::join(wanted_, ", "));
  for (const char other : {';', '\t'}) {
    if (std::ranges::count(lines_.line(), other) > std::ranges::count(lines_.line(), separator_)) separator_ = other;
  }
  split();
  columns_ = fields_.size();
  for (const std::string& name : wanted_) {
    const auto is_it = [&](std::string_view field) { return to_lower(field) == to_lower(name); };
    const auto count = std::ranges::count_if(fields_, is_it);
    if (count != 1) {
      bad_input("{}: {} column {}; the first line must name {}", where(), count == 0 ? "there is no" : "more than one",
                name, fmt::join(wanted_, ", "));
    }
    places_.push_back(std::ranges::find_if(fields_, is_it) - fields_.begin());
  }
}

void CsvReader::split() {
  std::string_view rest = lines_.line();
  fields_.clear();
  if (rest.find('"') != std::string_view::npos) {
    unquoted_ = split_fields(rest, separator_);
    fields_.assign(unquoted_.begin(), unquoted_.end());
    return;
  }
  for (size_t end = 0; end != std::string_view::npos; rest.remove_prefix(end + 1)) {
    end = rest.find(separator_);
    fields_.push_back(trim(rest.substr(0, end)));
  }
}

bool CsvReader::next() {
  while (lines_.next()) {
    split();
    if (std::ranges::all_of(fields_, &std::string_view::empty)) continue;  // A spreadsheet's blank line.
    if (fields_.size() == columns_) return true;
    bad_input("{}: {}, but the first line names {}{}", where(), format_count(std::ssize(fields_), "field"), columns_,
              fields_.size() > columns_ && separator_ == ',' ? "; are there decimal commas?" : "");
  }
  return false;
}

double CsvReader::number(size_t column) const {
  if (const auto value = parse_real(text(column))) return *value;
  std::string with_point(text(column));
  if (separator_ != ',') std::ranges::replace(with_point, ',', '.');
  if (const auto value = parse_real(with_point)) return *value;
  bad_input("{}: {} is '{}', but must be a finite number", where(), wanted_[column], text(column));
}

std::string csv_field(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos) return std::string(text);
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

namespace {

bool looks_like_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' "), text.size()));
  return !text.empty() && std::string_view("=+-@\t\r\n").find(text[0]) != std::string_view::npos && !parse_real(text);
}

}  // namespace

// A spreadsheet that splits at semicolons or tabs must not find a formula in the middle of a name either.
std::string csv_text(std::string_view text) {
  const std::string field = csv_field(looks_like_formula(text) ? fmt::format("'{}", text) : std::string(text));
  return field.find_first_of(";\t") == std::string::npos || field.starts_with('"') ? field : '"' + field + '"';
}

std::string_view without_formula_guard(std::string_view text) {
  return text.substr(text.starts_with('\'') && looks_like_formula(text) ? 1 : 0);
}

}  // namespace lockstep
