// Text with one point per line, its numbers separated by spaces, commas or semicolons, and optionally a first line of
// column names.

#include <algorithm>

#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"

namespace lockstep {
namespace {

/// Returns the columns of x, y and z if the line names them, and otherwise the first three columns.
std::array<size_t, 3> find_columns(std::vector<std::string> names) {
  for (std::string& name : names) name = to_lower(name.starts_with("//") ? name.substr(2) : name);
  std::array<size_t, 3> columns{};
  for (size_t axis = 0; axis < 3; ++axis) {
    columns[axis] = std::ranges::find(names, std::string(1, "xyz"[axis])) - names.begin();
    if (columns[axis] == names.size()) return {0, 1, 2};
  }
  return columns;
}

}  // namespace

Geometry read_xyz(const Path& path) {
  Geometry geometry;
  LineReader lines(path);
  std::array<size_t, 3> columns{0, 1, 2};
  size_t width = 0;
  for (bool is_first = true; lines.next();) {
    // After the first point, a comment needs a space before or after the #, so that a spreadsheet's #N/A is not a
    // comment.
    const std::string_view line = lines.line().substr(0, lines.line().find(width == 0 ? "#" : " #"));
    const auto has = [&](char letter) { return line.find(letter) != std::string_view::npos; };
    const char separator =
        std::ranges::max({' ', ';', ','}, {}, [&](char letter) { return letter != ' ' && has(letter); });
    std::vector<std::string> fields = split_fields(line, separator);
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    if (fields.empty()) continue;
    const auto looks_like_a_number = [](const std::string& field) {
      return parse_any_real(field) || field.find_first_of("+-.0123456789") == 0;
    };
    if (std::exchange(is_first, false) && std::ranges::none_of(fields, looks_like_a_number)) {
      columns = find_columns(fields);
      continue;
    }
    geometry.points.push_back(point_in(lines, fields, columns));
    if (width == 0) width = fields.size();
    if (fields.size() != width)
      bad_input("{}: the line has {} fields, but those before have {}", lines.where(), fields.size(), width);
  }
  return geometry;
}

}  // namespace lockstep
