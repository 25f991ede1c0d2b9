#include "lib/nn/buffer_changes.h"

#include <ATen/ATen.h>

#include <algorithm>

// Buffers are written through data(), which hides the write from autograd. Autograd would otherwise refuse the backward
// pass of a layer that has saved the buffer, as batch norm does.

namespace lockstep::nn {
namespace {

/// Booleans cannot be subtracted, and small unsigned integers would wrap around.
at::Tensor as_signed(const at::Tensor& values) { return values.is_floating_point() ? values : values.to(at::kLong); }

/// A running minimum or maximum starts at infinity. Its first change is counted from zero.
at::Tensor finite_or_zero(const at::Tensor& values) { return values.nan_to_num(0, 0, 0); }

}  // namespace

void BufferChanges::add(const at::Tensor& buffer) {
  if (!contains(buffer)) buffers_.push_back(buffer);
}

bool BufferChanges::contains(const at::Tensor& buffer) const {
  return std::ranges::any_of(buffers_, [&](const at::Tensor& tracked) { return tracked.is_same(buffer); });
}

int64_t BufferChanges::values() const {
  int64_t values = 0;
  for (const at::Tensor& buffer : buffers_) values += buffer.numel();
  return values;
}

void BufferChanges::save() {
  saved_.clear();
  for (const at::Tensor& buffer : buffers_) saved_.push_back(buffer.data().clone());
}

void BufferChanges::restore() const {
  for (size_t i = 0; i < saved_.size(); ++i) buffers_[i].data().copy_(saved_[i]);
}

void BufferChanges::record(int64_t samples, const at::Tensor& sums, const at::Tensor& total_samples) const {
  total_samples.add_(samples);
  int64_t offset = 0;
  for (size_t i = 0; i < saved_.size(); ++i) {
    const at::Tensor now = as_signed(buffers_[i].data());
    const at::Tensor before = as_signed(saved_[i]);
    // A constant mask may hold infinities, whose difference is not a number.
    const at::Tensor change = (now - at::where(now.isfinite(), finite_or_zero(before), before)).flatten().nan_to_num();
    sums.narrow(0, offset, change.numel()).add_(change, samples);
    offset += change.numel();
  }
}

void BufferChanges::apply(const at::Tensor& sums, const at::Tensor& total_samples) const {
  const at::Tensor changes = at::where(total_samples > 0, sums / total_samples, 0);
  for (int64_t offset = 0; const at::Tensor& buffer : buffers_) {
    const at::Tensor change = changes.narrow(0, offset, buffer.numel()).view(buffer.sizes());
    if (buffer.is_floating_point()) {
      buffer.data().copy_(at::where(change != 0, finite_or_zero(buffer.data()) + change, buffer.data()));
    } else {
      buffer.data().copy_(as_signed(buffer.data()) + change.round().to(at::kLong));
    }
    offset += buffer.numel();
  }
}

}  // namespace lockstep::nn
