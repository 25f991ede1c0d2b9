// NumPy's format: a header that is a Python dictionary, and then the array.

#include <fmt/ranges.h>

#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"

namespace lockstep {
namespace {

/// Returns the value of `key` in the dictionary: the text between `open` and `close`.
std::string_view entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t begin = header.find(open, header.find(':', header.find(key)));
  if (begin == std::string_view::npos) return {};
  return trim(header.substr(begin + 1, header.find(close, begin + 1) - begin - 1));
}

}  // namespace

Geometry read_npy(const Path& path) {
  const std::string file = read_file(path);
  const ByteView bytes = bytes_of(file);
  if (!file.starts_with("\x93NUMPY") || file.size() < 12) bad_input("{} is not a NumPy file", path.string());
  const NumberType length{'u', file[6] == 1 ? 2 : 4};
  const auto start = static_cast<size_t>(8 + length.size) + static_cast<size_t>(length.read(&bytes[8]));
  if (start > file.size()) bad_input("{} ends within its header", path.string());
  const std::string_view header = std::string_view(file).substr(0, start).substr(8 + length.size);

  const std::string_view name = entry(header, "descr", '\'', '\'');
  const NumberType type = name.size() == 3 ? NumberType{name[1], name[2] - '0', name[0] == '>'} : NumberType{.size = 0};
  if (!type.is_known())
    bad_input("{} has the type '{:.40}'; expected float32, float64 or whole numbers", path.string(), name);
  std::vector<int64_t> shape;
  for (const std::string& field : split_fields(entry(header, "shape", '(', ')'), ',')) {
    if (!field.empty()) shape.push_back(parse_integer(field).value_or(-1));
  }
  if (shape.size() != 2 || shape[0] < 0 || shape[1] < 3 || shape[1] > 64)
    bad_input("{} has the shape {}; expected [points, 3], or with more columns after x, y and z", path.string(), shape);
  if (shape[0] >= kCountLimit) bad_input("{} has {} points; the limit is 2^31", path.string(), shape[0]);
  const auto held = static_cast<int64_t>(file.size() - start) / type.size / shape[1];
  if (held < shape[0]) fail_as_cut_short(path, held, shape[0], "points");

  const bool by_column = entry(header, "fortran_order", ':', ',') == "True";
  Geometry geometry{std::vector<Point>(shape[0])};
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t axis = 0; axis < 3; ++axis)
      geometry.points[i][axis] =
          type.read(&bytes[start + (by_column ? axis * shape[0] + i : i * shape[1] + axis) * type.size]);
  }
  return geometry;
}

}  // namespace lockstep
