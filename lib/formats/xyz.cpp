// Text with one point on each line, as a table of table.h.

#include <algorithm>
#include <cmath>

#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"
#include "lib/formats/table.h"

namespace lockstep {
namespace {

using Row = TableReader::Row;
using Columns = std::array<size_t, 3>;

/// Such as #N/A or #DIV/0!.
bool is_spreadsheet_error(const std::string& field) {
  return field == "#N/A" || (field.starts_with('#') && (field.ends_with('!') || field.ends_with('?')) &&
                             field.find(' ') == std::string::npos);
}

bool is_comment(const Row& row) {
  return row.text.starts_with("//") || row.text.starts_with('%') ||
         (row.text.starts_with('#') && !is_spreadsheet_error(row.fields.at(0)));
}

/// Removes a comment at the end, and splits a line that mixes tabs with spaces at both, unless its
/// tabs alone give the `named_columns` of the heading.
Row cleaned(const Row& row, size_t named_columns = 0) {
  const size_t comment = row.text.find(" #");
  const bool has_comment = comment != std::string::npos && std::ranges::none_of(row.fields, is_spreadsheet_error);
  const std::string_view text = std::string_view(row.text).substr(0, has_comment ? comment : row.text.size());
  const bool mixes = row.separator == '\t' && row.fields.size() != named_columns &&
                     std::ranges::any_of(row.fields, [](const std::string& field) {
                       return field.empty() || (field.find(' ') != std::string::npos &&
                                                parse_any_real(field.substr(0, field.find(' '))));
                     });
  return TableReader::split(text, mixes ? std::optional(' ') : std::nullopt);
}

bool is_total(const Row& row) {
  if (row.fields.empty() || std::isalpha(static_cast<unsigned char>(row.text.front())) == 0) return false;
  const std::string key = TableReader::key_of(row.fields.front());
  return key == "total" || key == "sum" || key == "mean" || key == "average";
}

bool has_numbers(const Row& row, size_t least) {
  size_t numbers = 0;
  for (size_t i = 0; i < row.fields.size(); ++i)
    numbers += TableReader::number_in(row, i) || is_spreadsheet_error(row.fields[i]) ? 1 : 0;
  return numbers >= least;
}

/// A row that begins like a point and goes on is data with a mistake, and not a title.
bool is_data(const Row& given) {
  if (is_comment(given) || given.text.starts_with(",0,1,2")) return false;  // The second is pandas' heading.
  const Row row = cleaned(given);
  return has_numbers(row, 3) ||
         (row.fields.size() > 1 && row.text.find_first_of("+-.0123456789") == 0 && has_numbers(row, 1));
}

/// A title may have three numbers too, but has more words.
bool is_surely_data(const Row& row) {
  constexpr size_t kMostWords = 1;
  return is_data(row) && (row.separator != ' ' || row.text.find_first_of("+-.0123456789") == 0 ||
                          has_numbers(row, row.fields.size() - std::min(row.fields.size(), kMostWords)));
}

/// Whether the x of the points counts 1, 2, 3, as the first column of a surveyor's file does.
bool x_counts_rows(const std::vector<Point>& points) {
  const auto skips = [](const Point& point, const Point& next) { return next[0] != point[0] + 1; };
  return points.size() > 3 && std::ranges::adjacent_find(points, skips) == points.end();
}

Columns choose_columns(const TableReader& table, const Path& path) {
  const auto first_of = [&](TableReader::Names x, TableReader::Names y,
                            TableReader::Names z) -> std::optional<Columns> {
    const std::array found{table.columns_named(x), table.columns_named(y), table.columns_named(z)};
    if (std::ranges::any_of(found, &std::vector<size_t>::empty)) return std::nullopt;
    return Columns{found[0][0], found[1][0], found[2][0]};
  };
  const auto in_words = [&](const Columns& columns) {
    return fmt::format("took the columns {}, {} and {} as x, y and z", table.describe(columns[0]),
                       table.describe(columns[1]), table.describe(columns[2]));
  };
  const TableReader::Names heights{"z",  "elevation", "elev", "height",    "altitude", "alt",    "h",
                                   "up", "depth",     "posz", "positionz", "points2",  "zcoord", "zm"};
  if (const auto columns = first_of({"x"}, {"y"}, {"z"})) return *columns;
  if (const auto columns = first_of({"0"}, {"1"}, {"2"})) return *columns;
  if (const auto columns =
          first_of({"x", "easting", "east", "e", "posx", "positionx", "points0", "xcoord", "xm"},
                   {"y", "northing", "north", "n", "posy", "positiony", "points1", "ycoord", "ym"}, heights)) {
    note("columns of a cloud", path, in_words(*columns));
    return *columns;
  }
  if (const auto columns = first_of({"longitude", "lon", "long"}, {"latitude", "lat"}, heights)) {
    note_warning("degrees in a cloud", path,
                 in_words(*columns) + "; degrees distort the shape, so project them to metres first");
    return *columns;
  }
  if (table.heading().size() > 3)
    note_warning("unknown columns of a cloud", path,
                 in_words({0, 1, 2}) + "; if that is wrong, name the right columns x, y and z");
  return {0, 1, 2};
}

double coordinate(const TableReader& table, const Row& row, size_t column) {
  if (column >= row.fields.size())
    bad_input("{}: expected at least {} fields, but found {}", table.where(), std::max<size_t>(column + 1, 3),
              row.fields.size());
  if (const auto value = TableReader::number_in(row, column)) return *value;
  if (is_spreadsheet_error(row.fields[column])) return NAN;
  bad_input("{}: expected a number, but found '{:.40}'", table.where(), row.fields[column]);
}

}  // namespace

Geometry read_xyz(const Path& path) {
  Geometry geometry;
  TableReader table(path, {is_surely_data, is_data});
  const Columns columns = choose_columns(table, path);
  std::optional<int64_t> claimed = table.count_line();
  size_t width = 0;
  for (Row other; table.next();) {
    const bool is_plain = table.row().separator != '\t' && table.row().text.find_first_of("#%/") == std::string::npos;
    if (!is_plain && is_comment(table.row())) continue;
    const Row& row = is_plain ? table.row() : other = cleaned(table.row(), table.heading().size());
    if (is_total(row)) {
      note_warning("total of a cloud", table.where(), "skipped this row of totals");
      continue;
    }
    // A .pts file has a count before each of its scans.
    if (const auto count = claimed && row.fields.size() == 1 ? parse_integer(row.fields[0]) : std::nullopt;
        count && *claimed == std::ssize(geometry.points)) {
      *claimed += std::clamp<int64_t>(*count, 0, kCountLimit);
      continue;
    }
    geometry.points.push_back(
        {coordinate(table, row, columns[0]), coordinate(table, row, columns[1]), coordinate(table, row, columns[2])});
    if (width == 0) width = row.fields.size();
    if (row.fields.size() != width && table.heading().empty())
      bad_input("{}: the line has {} fields, but those before have {}", table.where(), row.fields.size(), width);
    if (row.fields.size() > std::max(width, table.heading().size()))
      bad_input("{}: the line has {} fields, but the heading has {}", table.where(), row.fields.size(),
                table.heading().size());
  }
  if (table.heading().empty() && width > 3 && x_counts_rows(geometry.points))
    note_warning(
        "row numbers of a cloud", path,
        "its first column counts the rows, but is taken as x; add a heading that names the columns x, y and z");
  if (claimed && *claimed != std::ssize(geometry.points)) {
    note_warning("count of a cloud", path,
                 fmt::format("it has {}, but its count line says {}; it may have been cut short",
                             format_count(std::ssize(geometry.points), "point"), format_count(*claimed)));
  }
  return geometry;
}

}  // namespace lockstep
