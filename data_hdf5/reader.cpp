#include "data_hdf5/reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include "lib/core/error.h"

namespace lockstep {

void StoredSample::check_box(std::string_view field, const Shape& corner, const Shape& size) const {
  const Shape whole = shape(field);
  bool inside = !whole.empty() && corner.size() == whole.size() && size.size() == whole.size();
  for (size_t axis = 0; inside && axis < whole.size(); ++axis) {
    inside = corner[axis] >= 0 && size[axis] >= 0 && corner[axis] + size[axis] <= whole[axis];
  }
  if (!inside)
    fail("{}: the box {} at {} is outside '{}', which has the shape {}", where(), size, corner, field, whole);
}

Array StoredSample::read_box(std::string_view field, const Shape& corner, const Shape& size) const {
  check_box(field, corner, size);
  const Array whole = read(field);
  Array box = Array::zeros(whole.type, size);
  copy_box(whole, corner, box, Shape(size.size()), size);
  return box;
}

std::string name_of_sample(const Reader& split, int64_t index) {
  const bool has_names = std::ranges::count(split.description().fields, "name", &Field::name) > 0;
  return has_names ? split.open(index)->read("name").text() : std::to_string(index);
}

}  // namespace lockstep
