#include "data_hdf5/chunk_grid.h"

#include <algorithm>

namespace lockstep {

int64_t count_chunks(const Shape& shape, const Shape& chunk) {
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count *= divide_up(shape[axis], chunk[axis]);
  return count;
}

void for_each_chunk(const Shape& shape, const Shape& chunk, const Shape& corner, const Shape& size,
                    const std::function<void(const Chunk&)>& visit) {
  if (count_elements(size) == 0) return;
  Chunk current{.corner = Shape(shape.size()), .size = Shape(shape.size())};
  // `slab` counts the elements that share the chunk positions chosen on the axes before this one.
  const auto walk = [&](const auto& self, size_t axis, int64_t number, int64_t offset, int64_t slab) -> void {
    if (axis == shape.size()) {
      current.number = number;
      current.offset = offset;
      return visit(current);
    }
    const int64_t layer = slab / shape[axis];
    for (int64_t i = corner[axis] / chunk[axis]; i * chunk[axis] < corner[axis] + size[axis]; ++i) {
      current.corner[axis] = i * chunk[axis];
      current.size[axis] = std::min(chunk[axis], shape[axis] - current.corner[axis]);
      self(self, axis + 1, number * divide_up(shape[axis], chunk[axis]) + i, offset + current.corner[axis] * layer,
           current.size[axis] * layer);
    }
  };
  walk(walk, 0, 0, 0, count_elements(shape));
}

}  // namespace lockstep
