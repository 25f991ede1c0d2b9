#pragma once

#include "lib/formats/line_reader.h"

namespace lockstep {

/// A table whose first line names its columns, in any order and letter case. Commas, semicolons or tabs separate.
class CsvReader {
 public:
  /// Fields are then asked for by their place in `wanted`. A missing column is an InputError, as is all that follows.
  CsvReader(const Path& path, std::vector<std::string> wanted);

  /// Moves to the next row; false at the end.
  bool next();

  /// Valid until the next row.
  std::string_view text(size_t column) const { return fields_[places_[column]]; }
  /// Finite. Where commas do not separate, one may stand for the decimal point.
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

/// In quotes if it must be.
std::string csv_field(std::string_view text);

}  // namespace lockstep
