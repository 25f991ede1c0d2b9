#pragma once

#include <functional>

#include "data_hdf5/record.h"

namespace lockstep {

/// A chunked array is stored as its chunks in C order, each in C order itself and cut off at the array's edges.
struct Chunk {
  int64_t number = 0;  ///< The chunk's index among the chunks of its array.
  int64_t offset = 0;  ///< The number of elements stored before this chunk.
  Shape corner;
  Shape size;
};

int64_t count_chunks(const Shape& shape, const Shape& chunk);

/// Visits, in stored order, the chunks of an array of `shape` that overlap the box of `size` at `corner`.
void for_each_chunk(const Shape& shape, const Shape& chunk, const Shape& corner, const Shape& size,
                    const std::function<void(const Chunk&)>& visit);

}  // namespace lockstep
