// Geomview's OFF and Wavefront's OBJ.

#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"

namespace lockstep {

Geometry read_off(const Path& path) {
  LineReader lines(path);
  std::vector<std::string> fields = next_fields(lines);
  // Letters before "OFF" announce extra columns. Many ModelNet files have no space after "OFF".
  const size_t word = fields.empty() ? std::string::npos : fields[0].find_first_not_of("STCN");
  if (word == std::string::npos || !fields[0].substr(word).starts_with("OFF"))
    bad_input("{} is not an OFF file", path.string());
  if (fields[0].erase(0, word + 3).empty()) fields.erase(fields.begin());
  if (fields.empty()) fields = next_fields(lines);
  const int64_t vertices = count_in(lines, fields, 0);
  const int64_t faces = count_in(lines, fields, 1);

  Geometry geometry;
  for (int64_t i = 0; i < vertices; ++i) {
    fields = next_fields(lines);
    if (fields.empty()) fail_as_cut_short(path, i, vertices, "vertices");
    geometry.points.push_back(point_in(lines, fields, {0, 1, 2}));
  }
  for (int64_t i = 0; i < faces; ++i) {
    fields = next_fields(lines);
    if (fields.empty()) fail_as_cut_short(path, i, faces, "faces");
    std::vector<double> corners;
    for (const int64_t count = count_in(lines, fields, 0); std::ssize(corners) < count;)
      corners.push_back(coordinate_in(lines, fields, corners.size() + 1));
    add_polygon(geometry, corners, vertices, lines.where());
  }
  expect_end(lines);
  return geometry;
}

Geometry read_obj(const Path& path) {
  Geometry geometry;
  LineReader lines(path);
  for (auto fields = next_fields(lines); !fields.empty(); fields = next_fields(lines)) {
    while (fields.size() > 1 && fields.back() == "\\") {
      fields.pop_back();
      for (std::string& more : next_fields(lines)) fields.push_back(std::move(more));
    }
    if (fields[0] == "v") geometry.points.push_back(point_in(lines, fields, {1, 2, 3}));
    if (fields[0] != "f") continue;
    if (fields.size() < 4) bad_input("{}: a face needs 3 corners, but has {}", lines.where(), fields.size() - 1);
    const int64_t vertices = std::ssize(geometry.points);
    std::vector<double> corners;
    for (const std::string& field : std::span(fields).subspan(1)) {
      // Indices count from 1; negative ones count back from the latest vertex.
      const int64_t index = parse_integer(field.substr(0, field.find('/'))).value_or(0);
      if (index == 0 || index > vertices || index < -vertices)
        bad_input("{}: a face has the corner '{:.40}', but there are {} vertices before it", lines.where(), field,
                  vertices);
      corners.push_back(static_cast<double>(index > 0 ? index - 1 : vertices + index));
    }
    add_polygon(geometry, corners, vertices, path.native());
  }
  return geometry;
}

}  // namespace lockstep
