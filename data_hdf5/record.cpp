#include "data_hdf5/record.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "lib/core/error.h"

namespace lockstep {
namespace {

struct TypeInfo {
  std::string_view name;
  int64_t size;
};

// In the order of DType.
constexpr std::array<TypeInfo, 8> kTypes{{{"uint8", 1},
                                          {"int8", 1},
                                          {"uint16", 2},
                                          {"int16", 2},
                                          {"int32", 4},
                                          {"int64", 8},
                                          {"float32", 4},
                                          {"float64", 8}}};

DType type_named(const std::string& name) {
  const auto* found = std::ranges::find(kTypes, name, &TypeInfo::name);
  if (found == kTypes.end()) bad_input("unknown number type '{}'", name);
  return static_cast<DType>(found - kTypes.begin());
}

}  // namespace

int64_t size_of(DType type) { return kTypes.at(static_cast<size_t>(type)).size; }
std::string_view name_of(DType type) { return kTypes.at(static_cast<size_t>(type)).name; }

int64_t count_elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Array Array::zeros(DType type, Shape shape) {
  std::vector<uint8_t> bytes(count_elements(shape) * size_of(type));
  return {type, std::move(shape), std::move(bytes)};
}

Array Array::of_integer(int64_t value) {
  Array array = zeros(DType::int64, {});
  std::memcpy(array.bytes.data(), &value, sizeof value);
  return array;
}

Array Array::of_text(std::string_view text) { return {DType::uint8, {std::ssize(text)}, {text.begin(), text.end()}}; }

int64_t Array::integer() const {
  if (type != DType::int64 || !shape.empty()) bad_input("expected one int64, found an array of {}", name_of(type));
  int64_t value = 0;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

void copy_box(const Array& from, const Shape& from_corner, Array& to, const Shape& to_corner, const Shape& size) {
  const int64_t element = size_of(from.type);
  const auto copy_axis = [&](const auto& self, size_t axis, int64_t from_index, int64_t to_index) -> void {
    from_index = from_index * from.shape[axis] + from_corner[axis];
    to_index = to_index * to.shape[axis] + to_corner[axis];
    if (axis + 1 == size.size()) {
      std::copy_n(from.bytes.begin() + from_index * element, size[axis] * element,
                  to.bytes.begin() + to_index * element);
      return;
    }
    for (int64_t i = 0; i < size[axis]; ++i) self(self, axis + 1, from_index + i, to_index + i);
  };
  copy_axis(copy_axis, 0, 0, 0);
}

size_t Description::field_index(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end()) bad_input("the data set has no field '{}'", name);
  return found - fields.begin();
}

Json Description::to_json() const {
  Json list = Json::array();
  for (const Field& field : fields) {
    list.push_back({{"name", field.name},
                    {"type", name_of(field.type)},
                    {"dimensions", field.dimensions},
                    {"chunk", field.chunk}});
  }
  Json json = {{"family", family}, {"fields", list}, {"attributes", attributes}};
  if (version > 1) json["version"] = version;  // The content hashes of version 1 do not cover it.
  return json;
}

Json Description::to_json_with_legend() const {
  Json json = to_json();
  if (!legend.is_null()) json["legend"] = legend;
  return json;
}

std::vector<std::string> Description::readable_class_names() const {
  return legend.contains("names") ? legend["names"] : attributes.value("class_names", Json::array());
}

Description Description::from_json(const Json& json) {
  Description description{
      json.at("family"), {}, json.at("attributes"), json.value("version", int64_t{1}), json.value("legend", Json())};
  for (const Json& field : json.at("fields")) {
    description.fields.push_back(
        {field.at("name"), type_named(field.at("type")), field.at("dimensions"), field.at("chunk")});
  }
  return description;
}

}  // namespace lockstep
