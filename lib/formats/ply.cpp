// Stanford's format: a header that lists elements and their properties, and then the elements as lines or records.

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/formats/geometry_codecs.h"

namespace lockstep {
namespace {

struct Property {
  std::string name;
  NumberType type;
  std::optional<NumberType> length;  ///< The type of the length prefix, if the property is a list.
};

struct Element {
  std::string name;
  int64_t count = 0;
  std::vector<Property> properties;

  /// Returns the index of a property, or properties.size() if there is none.
  size_t find(std::string_view property, bool is_list) const {
    const auto is_it = [&](const Property& each) {
      return each.name == property && each.length.has_value() == is_list;
    };
    return std::ranges::find_if(properties, is_it) - properties.begin();
  }
};

class PlyReader {
 public:
  explicit PlyReader(const Path& path) : path_(path), lines_(path) {}

  Geometry read() {
    read_header();
    const auto vertices = std::ranges::find(elements_, "vertex", &Element::name);
    if (vertices == elements_.end()) bad_input("{} has no element 'vertex'", path_.string());
    const std::array axes{vertices->find("x", false), vertices->find("y", false), vertices->find("z", false)};
    if (std::ranges::max(axes) == vertices->properties.size())
      bad_input("{}: its vertices lack one of x, y and z", path_.string());

    Geometry geometry;
    for (const Element& element : elements_) {
      std::vector<std::vector<double>> values(element.properties.size());
      const size_t corners = std::min(element.find("vertex_indices", true), element.find("vertex_index", true));
      std::vector<bool> is_used(values.size());
      for (size_t i = 0; i < values.size(); ++i)
        is_used[i] = &element == &*vertices ? std::ranges::count(axes, i) > 0 : element.name == "face" && i == corners;
      extra_fields_.reset();
      for (int64_t i = 0; i < element.count && !values.empty(); ++i) {
        if (!read_item(element, is_used, values))
          fail_as_cut_short(path_, i, element.count, fmt::format("of '{}'", element.name));
        if (&element == &*vertices)
          geometry.points.push_back({values[axes[0]][0], values[axes[1]][0], values[axes[2]][0]});
        if (element.name == "face" && corners < values.size())
          add_polygon(geometry, values[corners], vertices->count, path_.native());
      }
    }
    if (format_ == "ascii") expect_end(lines_);
    return geometry;
  }

 private:
  NumberType type_named(const std::string& name) const {
    static const std::map<std::string, std::string> kOldNames{
        {"char", "int8"}, {"uchar", "uint8"}, {"short", "int16"},   {"ushort", "uint16"},
        {"int", "int32"}, {"uint", "uint32"}, {"float", "float32"}, {"double", "float64"}};
    const std::string& sized = kOldNames.contains(name) ? kOldNames.at(name) : name;
    for (const std::string_view kind : {"int", "uint", "float"}) {
      for (const int64_t size : {1, 2, 4, 8}) {
        const NumberType type{kind[0], size, format_ == "binary_big_endian"};
        if (type.is_known() && sized == fmt::format("{}{}", kind, 8 * size)) return type;
      }
    }
    bad_input("{}: '{:.40}' is not a type of PLY", lines_.where(), name);
  }

  void read_header() {
    if (!lines_.next() || lines_.line() != "ply") bad_input("{} is not a PLY file", path_.string());
    while (true) {
      const std::vector<std::string> fields = next_fields(lines_);
      if (fields.empty()) bad_input("{} ends within its header", path_.string());
      if (fields[0] == "end_header") break;
      if (fields[0] == "format" && fields.size() == 3) {
        format_ = fields[1];
      } else if (fields[0] == "element" && fields.size() == 3) {
        elements_.push_back({fields[1], count_in(lines_, fields, 2)});
      } else if (fields[0] == "property" && fields.size() == 3 && !elements_.empty()) {
        elements_.back().properties.push_back({fields[2], type_named(fields[1])});
      } else if (fields[0] == "property" && fields.size() == 5 && fields[1] == "list" && !elements_.empty()) {
        elements_.back().properties.push_back({fields[4], type_named(fields[3]), type_named(fields[2])});
      } else if (fields[0] == "format" || fields[0] == "element" || fields[0] == "property" || parse_real(fields[0])) {
        bad_input("{}: '{:.60}' is not a line of a PLY header", lines_.where(), lines_.line());
      } else if (fields[0] != "comment" && fields[0] != "obj_info") {
        note("line of a PLY header", lines_.where(),
             fmt::format("skipped '{:.60}', which is not a line of a PLY header", lines_.line()));
      }
    }
    if (format_ != "ascii" && format_ != "binary_little_endian" && format_ != "binary_big_endian")
      bad_input("{}: the format is '{:.40}'; expected ascii, binary_little_endian or binary_big_endian", path_.string(),
                format_);
  }

  /// Reads one item of `element`, with a list of values for each property. Returns false if the file ends first. In
  /// text, only the properties that are used must be right.
  bool read_item(const Element& element, const std::vector<bool>& is_used, std::vector<std::vector<double>>& values) {
    const bool is_text = format_ == "ascii";
    const std::vector<std::string> fields = is_text ? next_fields(lines_) : std::vector<std::string>();
    bool is_whole = !is_text || !fields.empty();
    size_t used = 0;
    const auto next = [&](const NumberType& type, bool must_be_right) -> double {
      if (is_whole && is_text && must_be_right) return coordinate_in(lines_, fields, used++);
      if (is_whole && is_text) return used++ < fields.size() ? parse_real(fields[used - 1]).value_or(0) : 0;
      std::array<uint8_t, 8> bytes{};
      is_whole = is_whole && lines_.read_bytes(std::span(bytes).first(type.size));
      return type.read(bytes.data());
    };
    for (size_t i = 0; i < values.size(); ++i) {
      const Property& property = element.properties[i];
      const double length = property.length ? next(*property.length, is_used[i]) : 1;
      if ((length < 0 || length != std::floor(length)) && (is_used[i] || !is_text))
        bad_input("{}: a list has the length {}", path_.string(), length);
      values[i].clear();
      while (is_whole && static_cast<double>(values[i].size()) < length && (is_used[i] || used <= fields.size()))
        values[i].push_back(next(property.type, is_used[i]));
    }
    if (is_text && is_whole) check_width(element, fields.size(), used);
    return is_whole;
  }

  /// MeshLab, for one, ends its lines in more values than it declares. A vertex that differs in that from the first is
  /// probably a face, after a wrong count in the header.
  void check_width(const Element& element, size_t found, size_t declared) {
    const int64_t extra = static_cast<int64_t>(found) - static_cast<int64_t>(declared);
    const bool is_first = !extra_fields_;
    if (is_first) extra_fields_ = extra;
    if (element.name == "vertex" && extra != extra_fields_)
      bad_input("{}: the line has {} fields, but the header has {}", lines_.where(), found, declared);
    if (extra != 0 && (is_first || extra != extra_fields_)) {
      note("width of PLY lines", path_,
           fmt::format("its '{:.20}' lines have {} fields where the header declares {}; only the coordinates and the "
                       "faces' corners are used",
                       element.name, found, declared));
    }
  }

  Path path_;
  LineReader lines_;
  std::string format_;
  std::vector<Element> elements_;
  std::optional<int64_t> extra_fields_;  // In the first line of the present element.
};

}  // namespace

Geometry read_ply(const Path& path) { return PlyReader(path).read(); }

}  // namespace lockstep
