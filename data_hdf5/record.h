#pragma once

// The in-memory form of a data set's samples, independent of how they are stored.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/bytes.h"
#include "lib/core/json.h"

namespace lockstep {

enum class DType { uint8, int8, uint16, int16, int32, int64, float32, float64 };

int64_t size_of(DType type);
std::string_view name_of(DType type);

using Shape = std::vector<int64_t>;

int64_t count_elements(const Shape& shape);

/// An N-dimensional array in C order.
struct Array {
  DType type = DType::uint8;
  Shape shape;
  std::vector<uint8_t> bytes;

  static Array zeros(DType type, Shape shape);
  /// Creates a scalar int64.
  static Array of_integer(int64_t value);
  /// Creates a one-dimensional uint8 array from the bytes of `text`.
  static Array of_text(std::string_view text);

  int64_t integer() const;
  std::string text() const { return {bytes.begin(), bytes.end()}; }
};

/// Copies a box of `size` elements between two arrays of one type.
void copy_box(const Array& from, const Shape& from_corner, Array& to, const Shape& to_corner, const Shape& size);

struct Field {
  std::string name;
  DType type = DType::uint8;
  int dimensions = 0;  ///< The number of axes; their sizes may vary by sample. A scalar (0) is int64 or float64.
  Shape chunk;         ///< If set, arrays are stored in chunks of this shape, so that a box can be read on its own.
};

/// One sample: an array for each field, in the fields' order.
using Record = std::vector<Array>;

struct Description {
  std::string family;
  std::vector<Field> fields;
  Json attributes = Json::object();  ///< Metadata defined by the model family, such as class names.
  /// The data format's version. It is 2 for images at full depth and for reoriented volumes, which a reader of version
  /// 1 would take for something else.
  int64_t version = 1;
  /// What helps to present results but changes no sample, and so is not part of to_json() or of any hash: the classes'
  /// readable "names", and their "codes" in the source's masks. It is null if there is nothing.
  Json legend;

  /// Throws an InputError if there is no such field.
  size_t field_index(std::string_view name) const;

  /// The legend's names, or else the attribute "class_names". It is empty if the classes have only numbers.
  std::vector<std::string> readable_class_names() const;

  Json to_json() const;
  Json to_json_with_legend() const;
  static Description from_json(const Json& json);
};

}  // namespace lockstep
