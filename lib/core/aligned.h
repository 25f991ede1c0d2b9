#pragma once

#include <new>
#include <vector>

namespace lockstep {

template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  LineAllocator() = default;
  template <class Other>
  explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* values, size_t /*count*/) { ::operator delete(values, kLine); }
  bool operator==(const LineAllocator&) const = default;
};

/// A vector of floats aligned to a cache line, so that no wide SIMD load straddles two lines. Older releases of Highway
/// have no aligned vector of their own.
using AlignedFloats = std::vector<float, LineAllocator<float>>;

}  // namespace lockstep
