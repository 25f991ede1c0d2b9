// The Point Cloud Library's format: a header in lines, and then the points as text, as records, or field by field
// and compressed with LZF.

#include <algorithm>
#include <map>

#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"
#include "lib/formats/lzf.h"

namespace lockstep {
namespace {

struct Header {
  int64_t points = 0;
  std::string data;
  // The layout of one point: its total columns and bytes, and the column and byte offset of x, y and z.
  size_t columns = 0;
  int64_t bytes = 0;
  std::array<size_t, 3> column{};
  std::array<int64_t, 3> offset{};
  std::array<NumberType, 3> type;
};

Header read_header(LineReader& lines, const Path& path) {
  std::map<std::string, std::vector<std::string>> entries;
  while (!entries.contains("data")) {
    const std::vector<std::string> fields = next_fields(lines);
    if (fields.empty() || entries.size() > 16)
      bad_input("{} is not a PCD file, or ends within its header", path.string());
    entries[to_lower(fields[0])].assign(fields.begin() + 1, fields.end());
  }
  const auto number = [&](const char* key, size_t index, int64_t usual) {
    if (!entries.contains(key)) return usual;
    const int64_t value = index < entries[key].size() ? parse_integer(entries[key][index]).value_or(-1) : -1;
    if (value < 0 || value >= kCountLimit)
      bad_input("{}: in the header's line '{}', value {} is missing or is not a count below 2^31", path.string(), key,
                index + 1);
    return value;
  };

  Header header;
  header.points = number("points", 0, number("width", 0, 0) * number("height", 0, 1));
  header.data = entries["data"].empty() ? "" : to_lower(entries["data"][0]);
  const std::vector<std::string>& names = entries[entries.contains("columns") ? "columns" : "fields"];
  const std::vector<std::string>& kinds = entries["type"];
  std::array<bool, 3> found{};
  for (size_t i = 0; i < names.size(); ++i) {
    const NumberType type{i < kinds.size() ? to_lower(kinds[i])[0] : 'f', number("size", i, 4)};
    if (const size_t axis = std::string_view("xyz").find(to_lower(names[i])); names[i].size() == 1 && axis < 3) {
      found[axis] = type.is_known() && number("count", i, 1) > 0;
      header.column[axis] = header.columns;
      header.offset[axis] = header.bytes;
      header.type[axis] = type;
    }
    header.columns += number("count", i, 1);
    header.bytes += number("count", i, 1) * type.size;
    if (header.bytes > 1 << 20) bad_input("{}: according to its header, one point has more than 1 MiB", path.string());
  }
  if (std::ranges::count(found, false) > 0)
    bad_input("{} lacks one of the fields x, y and z, or one of them is not numeric", path.string());
  return header;
}

std::vector<uint8_t> read_compressed(LineReader& lines, const Header& header, const Path& path) {
  std::array<uint32_t, 2> sizes{};  // The compressed and the uncompressed size.
  if (!lines.read_bytes(writable_bytes_of(sizes))) fail_as_cut_short(path, 0, header.points, "points");
  if (sizes[1] / header.bytes != header.points)
    bad_input("{} holds {} points, but its header claims {}", path.string(), sizes[1] / header.bytes, header.points);
  std::vector<uint8_t> packed;
  while (packed.size() < sizes[0]) {
    const size_t done = packed.size();
    packed.resize(std::min<size_t>(sizes[0], done + (1 << 20)));
    if (!lines.read_bytes(std::span(packed).subspan(done)))
      bad_input("{} ends within its compressed data; it may have been cut short", path.string());
  }
  auto bytes = decompress_lzf(packed, sizes[1]);
  if (!bytes) bad_input("{}: its compressed data is damaged", path.string());
  return std::move(*bytes);
}

}  // namespace

Geometry read_pcd(const Path& path) {
  LineReader lines(path);
  const Header header = read_header(lines, path);
  const bool by_field = header.data == "binary_compressed";
  if (!by_field && header.data != "binary" && header.data != "ascii")
    bad_input("{}: DATA is '{:.40}'; expected ascii, binary or binary_compressed", lines.where(), header.data);

  Geometry geometry;
  std::vector<uint8_t> bytes = by_field ? read_compressed(lines, header, path) : std::vector<uint8_t>(header.bytes);
  for (int64_t i = 0; i < header.points; ++i) {
    if (header.data == "ascii") {
      const std::vector<std::string> fields = next_fields(lines);
      if (fields.empty()) fail_as_cut_short(path, i, header.points, "points");
      if (fields.size() != header.columns)
        bad_input("{}: the line has {} fields, but the header has {}", lines.where(), fields.size(), header.columns);
      geometry.points.push_back(point_in(lines, fields, header.column));
      continue;
    }
    if (!by_field && !lines.read_bytes(bytes)) fail_as_cut_short(path, i, header.points, "points");
    Point& point = geometry.points.emplace_back();
    for (size_t axis = 0; axis < 3; ++axis) {
      const NumberType& type = header.type[axis];
      point[axis] =
          type.read(&bytes[by_field ? header.offset[axis] * header.points + i * type.size : header.offset[axis]]);
    }
  }
  if (header.data == "ascii") expect_end(lines);  // Only for text, because PCL pads its binary files.
  return geometry;
}

}  // namespace lockstep
