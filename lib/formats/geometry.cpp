#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"
#include "lib/formats/unread_formats.h"

namespace lockstep {
namespace {

struct Format {
  std::string_view extension;
  Geometry (*read)(const Path&);
  bool has_clouds;
  bool has_meshes;
};

constexpr std::array kFormats{Format{".xyz", read_xyz, true, false},  Format{".txt", read_xyz, true, false},
                              Format{".pts", read_xyz, true, false},  Format{".asc", read_xyz, true, false},
                              Format{".csv", read_xyz, true, false},  Format{".tsv", read_xyz, true, false},
                              Format{".xyzn", read_xyz, true, false}, Format{".xyzrgb", read_xyz, true, false},
                              Format{".npy", read_npy, true, false},  Format{".pcd", read_pcd, true, false},
                              Format{".ply", read_ply, true, true},   Format{".off", read_off, false, true},
                              Format{".obj", read_obj, false, true}};

Format format_of(const Path& path) {
  const auto* const format = std::ranges::find(kFormats, to_lower(path.extension().string()), &Format::extension);
  return format != kFormats.end() ? *format : Format{};
}

const std::string& field_in(const LineReader& lines, const std::vector<std::string>& fields, size_t index) {
  if (index >= fields.size())
    bad_input("{}: expected at least {} fields, but found {}", lines.where(), index + 1, fields.size());
  return fields[index];
}

}  // namespace

bool is_named_like_a_cloud(const Path& path) { return format_of(path).has_clouds; }
bool is_named_like_a_mesh(const Path& path) { return format_of(path).has_meshes; }

Geometry read_geometry(const Path& path) {
  const Format format = format_of(path);
  refuse_unread_format(path);
  if (format.read == nullptr) {
    bad_input("{} is not named like a point cloud or a mesh; expected one of {}", path.string(),
              fmt::join(kFormats | std::views::transform(&Format::extension), ", "));
  }
  return keep_finite(format.read(path), path);
}

Geometry keep_finite(Geometry geometry, const std::string& where) {
  std::vector<int64_t> new_index(geometry.points.size(), -1);
  int64_t kept = 0;
  for (size_t i = 0; i < new_index.size(); ++i) {
    const Point point = geometry.points[i];
    if (std::ranges::all_of(point, [](double value) { return std::isfinite(static_cast<float>(value)); }))
      geometry.points[new_index[i] = kept++] = point;
  }
  geometry.dropped = std::ssize(geometry.points) - kept;
  if (kept == 0) bad_input("{} has no points{}", where, geometry.dropped > 0 ? " that are finite" : "");
  geometry.points.resize(kept);
  for (auto& triangle : geometry.triangles) {
    for (int64_t& corner : triangle) corner = new_index[corner];
  }
  std::erase_if(geometry.triangles, [](const auto& triangle) { return std::ranges::min(triangle) < 0; });
  return geometry;
}

std::vector<std::string> next_fields(LineReader& lines) {
  while (lines.next()) {
    std::vector<std::string> fields = split_fields(lines.line().substr(0, lines.line().find('#')), ' ');
    if (!fields.empty()) return fields;
  }
  return {};
}

double coordinate_in(const LineReader& lines, const std::vector<std::string>& fields, size_t index) {
  const auto value = parse_any_real(field_in(lines, fields, index));
  if (!value) bad_input("{}: expected a number, but found '{:.40}'", lines.where(), fields[index]);
  return *value;
}

int64_t count_in(const LineReader& lines, const std::vector<std::string>& fields, size_t index) {
  const int64_t value = parse_integer(field_in(lines, fields, index)).value_or(-1);
  if (value < 0 || value >= kCountLimit)
    bad_input("{}: expected a count below 2^31, but found '{:.40}'", lines.where(), fields[index]);
  return value;
}

Point point_in(const LineReader& lines, const std::vector<std::string>& fields, const std::array<size_t, 3>& columns) {
  return {coordinate_in(lines, fields, columns[0]), coordinate_in(lines, fields, columns[1]),
          coordinate_in(lines, fields, columns[2])};
}

void add_polygon(Geometry& geometry, const std::vector<double>& corners, int64_t vertices, const std::string& where) {
  for (const double corner : corners) {
    if (corner < 0 || corner >= static_cast<double>(vertices) || corner != std::floor(corner))
      bad_input("{}: a face has the vertex {}, counting from 0, but there are {} vertices", where, corner, vertices);
  }
  for (size_t i = 2; i < corners.size(); ++i)
    geometry.triangles.push_back({std::llround(corners[0]), std::llround(corners[i - 1]), std::llround(corners[i])});
}

void fail_as_cut_short(const Path& path, int64_t found, int64_t claimed, std::string_view things) {
  bad_input("{} ends after {} of the {} {} that its header claims; it may have been cut short", path.string(),
            format_count(found), format_count(claimed), things);
}

void expect_end(LineReader& lines) {
  if (!next_fields(lines).empty())
    bad_input("{}: there is more than the header claims; expected the end of the file", lines.where());
}

}  // namespace lockstep
