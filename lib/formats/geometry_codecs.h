#pragma once

// The readers behind geometry.h, and their shared helpers. No reader allocates memory based on a count in a header,
// which may be wrong.

#include <optional>

#include "lib/core/error.h"
#include "lib/formats/geometry.h"
#include "lib/formats/line_reader.h"
#include "lib/formats/number_type.h"

namespace lockstep {

/// The limit on the number of points, and on the number of faces.
constexpr int64_t kCountLimit = int64_t{1} << 31;

Geometry read_xyz(const Path& path);
Geometry read_npy(const Path& path);
Geometry read_pcd(const Path& path);
Geometry read_ply(const Path& path);
Geometry read_off(const Path& path);
Geometry read_obj(const Path& path);

/// Returns the fields of the next non-empty line, without any comment. Returns nothing at the end of the file.
std::vector<std::string> next_fields(LineReader& lines);

/// These parse field `index` of the current line. A coordinate may be NaN or infinite.
double coordinate_in(const LineReader& lines, const std::vector<std::string>& fields, size_t index);
int64_t count_in(const LineReader& lines, const std::vector<std::string>& fields, size_t index);
Point point_in(const LineReader& lines, const std::vector<std::string>& fields, const std::array<size_t, 3>& columns);

/// Adds a polygon as triangles. Its corners are vertex indices counted from 0, and must be below `vertices`.
void add_polygon(Geometry& geometry, const std::vector<double>& corners, int64_t vertices, const std::string& where);

[[noreturn]] void fail_as_cut_short(const Path& path, int64_t found, int64_t claimed, std::string_view things);
/// Throws if any line is left.
void expect_end(LineReader& lines);

}  // namespace lockstep
