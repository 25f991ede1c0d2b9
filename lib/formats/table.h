#pragma once

// Text tables as people and spreadsheets save them: with any usual separator, with empty rows, and with a heading and a
// title above the data or without.

#include <deque>
#include <functional>
#include <optional>

#include "lib/formats/line_reader.h"

namespace lockstep {

class TableReader {
 public:
  using Fields = std::vector<std::string>;
  using Names = std::initializer_list<std::string_view>;

  struct Row {
    std::string text;
    /// The first of a tab, a semicolon and a comma that the line has, or else runs of spaces.
    char separator = ' ';
    Fields fields;  ///< Without empty ones at the end.
    int64_t line = 0;
  };
  using Test = std::function<bool(const Row&)>;

  /// The data begins at the first row that passes the first of `tests` that any of the first rows passes, or else at
  /// the first row. The last row of several fields above it is the heading; without one, a comment of as many fields as
  /// the data is. Other rows above the data are skipped with a notice.
  TableReader(const Path& path, const std::vector<Test>& tests);

  /// The columns' names as the file has them. It is empty if there is no heading.
  const Fields& heading() const { return heading_; }
  /// Returns the columns that have one of the names, in the order of `names`. Names are compared by key_of().
  std::vector<size_t> columns_named(Names names) const;
  /// Keeps a name's letters and digits in lower case, without a unit in brackets: "Image_Path" gives "imagepath".
  static std::string key_of(std::string_view name);
  /// Describes a column for messages, by its name or else by its number.
  std::string describe(size_t column) const;
  /// The number that stands alone on a line above the data, if one does. It may count the rows.
  std::optional<int64_t> count_line() const { return count_line_; }

  /// Moves to the next row of data; false at the end.
  bool next();
  const Row& row() const { return row_; }
  /// Returns "FILE:LINE", for messages.
  std::string where() const;

  /// Parses a field of the current row. It may have a decimal comma unless the separator is a comma.
  std::optional<double> number(size_t column) const { return number_in(row_, column); }
  static std::optional<double> number_in(const Row& row, size_t column);
  static Row split(std::string_view line, std::optional<char> separator = std::nullopt);

 private:
  std::optional<Row> read();
  void take_heading(std::vector<Row> above);

  Path path_;
  LineReader lines_;
  std::deque<Row> ahead_;
  Fields heading_;
  std::optional<char> separator_;  // The heading's, if the first row of data has it too.
  std::optional<int64_t> count_line_;
  Row row_;
};

}  // namespace lockstep
