#pragma once

#include "lib/formats/line_reader.h"

namespace lockstep {

/// Reads a table whose first line names its columns, in any order and letter case. The separator may be a comma, a
/// semicolon or a tab.
class CsvReader {
 public:
  /// The `column` arguments below are indices into `wanted`. A missing column, like every other fault of the file, is
  /// an InputError.
  CsvReader(const Path& path, std::vector<std::string> wanted);

  /// Moves to the next row; false at the end.
  bool next();

  /// Returns a field of the current row. The view is valid until the next row is read.
  std::string_view text(size_t column) const { return fields_[places_[column]]; }
  /// Parses a field as a finite number. A decimal comma is accepted unless the separator is a comma.
  double number(size_t column) const;

  std::string where() const { return lines_.where(); }
  int64_t line_number() const { return lines_.number(); }

 private:
  void split();

  LineReader lines_;
  std::vector<std::string> wanted_;
  std::vector<size_t> places_;
  size_t columns_ = 0;
  char separator_ = ',';
  std::vector<std::string> unquoted_;
  std::vector<std::string_view> fields_;
};

/// Returns `text` as a CSV field, quoted if necessary.
std::string csv_field(std::string_view text);

/// Does the same for a user's text. If a spreadsheet would run it as a formula, an apostrophe is put before it.
std::string csv_text(std::string_view text);
/// Removes the apostrophe that csv_text() has added.
std::string_view without_formula_guard(std::string_view text);

}  // namespace lockstep
