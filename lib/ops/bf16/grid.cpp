#include "lib/ops/bf16/grid.h"

#include <algorithm>

#include "lib/core/bytes.h"

namespace lockstep::ops::bf16 {
namespace {

Pixels without_axes(const at::Tensor& values, int64_t channel_axis) {
  const bool are_bf16 = values.scalar_type() == at::kBFloat16;
  TORCH_CHECK((are_bf16 || values.scalar_type() == at::kFloat) &&
                  (values.stride(channel_axis) == 1 || values.size(channel_axis) == 1),
              "the bfloat16 kernels need float32 or bfloat16 values with contiguous channels");
  return {static_cast<char*>(values.data_ptr()), are_bf16, values.size(channel_axis), {1, 1, 1, 1}, {}};
}

void copy_axis(const at::Tensor& values, int64_t from, Pixels& pixels, int64_t to) {
  pixels.sizes.at(to) = values.size(from);
  pixels.byte_strides.at(to) = values.stride(from) * values.element_size();
}

}  // namespace

Pixels Pixels::of_images(const at::Tensor& values) {
  Pixels pixels = without_axes(values, 1);
  copy_axis(values, 0, pixels, 0);
  for (int64_t axis = 2; axis < values.dim(); ++axis) copy_axis(values, axis, pixels, 4 - values.dim() + axis);
  return pixels;
}

Pixels Pixels::of_rows(const at::Tensor& values) {
  Pixels pixels = without_axes(values, -1);
  if (values.dim() == 3) copy_axis(values, 0, pixels, 0);
  copy_axis(values, -2, pixels, 3);
  return pixels;
}

Pixels Pixels::every(const Axes& steps, const Axes& starts) const {
  Pixels part = *this;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    part.sizes[axis] = divide_up(std::max<int64_t>(sizes[axis] - starts[axis], 0), steps[axis]);
    part.byte_strides[axis] *= steps[axis];
    if (part.sizes[axis] > 0) part.data += starts[axis] * byte_strides[axis];
  }
  return part;
}

int64_t Grid::offset_of(const Axes& shift) const {
  return ((shift[0] * extents_[1] + shift[1]) * extents_[2] + shift[2]) * extents_[3] + shift[3];
}

int64_t Grid::period_within(int64_t most) const {
  int64_t period = 1;
  for (size_t axis = 3; axis > 0 && period * extents_[axis] <= most; --axis) period *= extents_[axis];
  return period;
}

int64_t Grid::cells_through(const Pixels& pixels) const { return offset_of(pixels.sizes) - offset_of({1, 1, 1, 0}); }

Axes Grid::coordinates_of(int64_t cell) const {
  Axes place{};
  for (size_t axis = 3; axis > 0; --axis) {
    place[axis] = cell % extents_[axis];
    cell /= extents_[axis];
  }
  place[0] = cell;
  return place;
}

void Grid::locate(const Pixels& pixels, int64_t first, int64_t count, void* absent, void** list) const {
  void** const end = list + count;
  list = std::fill_n(list, std::clamp<int64_t>(-first, 0, count), absent);
  auto [n, z, y, x] = coordinates_of(std::max<int64_t>(first, 0));
  const Axes sizes = pixels.sizes;
  const Axes strides = pixels.byte_strides;
  while (list < end) {
    const int64_t line_end = std::min(extents_[3], x + (end - list));
    if (n < sizes[0] && z < sizes[1] && y < sizes[2]) {
      char* const line = pixels.data + n * strides[0] + z * strides[1] + y * strides[2];
      for (const int64_t last = std::min(line_end, sizes[3]); x < last; ++x) *list++ = line + x * strides[3];
    }
    for (; x < line_end; ++x) *list++ = absent;
    x = 0;
    if (++y < extents_[2]) continue;
    y = 0;
    if (++z < extents_[1]) continue;
    z = 0;
    ++n;
  }
}

const char* Grid::near(const Pixels& pixels, int64_t cell) const {
  const Axes place = coordinates_of(std::max<int64_t>(cell, 0));
  const char* address = pixels.data;
  bool is_beyond = false;
  for (size_t axis = 0; axis < place.size(); ++axis) {
    is_beyond |= place[axis] >= pixels.sizes[axis];
    address += (is_beyond ? pixels.sizes[axis] - 1 : place[axis]) * pixels.byte_strides[axis];
  }
  return address;
}

simd::ListedRows PixelList::to_read(const Grid& grid, const Pixels& pixels, int64_t first, int64_t count) {
  if (std::ssize(zeros_) < pixels.channels) zeros_.resize(pixels.channels);
  if (std::ssize(rows_) < count) rows_.resize(count);
  grid.locate(pixels, first, count, zeros_.data(), rows_.data());
  return {rows_.data(), count, pixels.channels, pixels.are_bf16};
}

}  // namespace lockstep::ops::bf16
