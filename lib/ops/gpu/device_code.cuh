#pragma once

// What the .cu files share. They include no LibTorch, so that nvcc is quick and its flags need not match the C++
// compiler's. The tests compile the same files as C++, against a stand-in for CUDA's headers. So they launch kernels
// with queue() and not with <<< >>>, and get their shared memory from shared_memory().

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstring>

#include "lib/ops/gpu/number_type.h"

namespace lockstep::kernels {

extern __shared__ __align__(16) unsigned char block_memory[];

/// The block's shared memory, which is not initialised. The launch must ask for sizeof(Layout) bytes.
template <class Layout>
__device__ Layout& shared_memory() {
  return *reinterpret_cast<Layout*>(block_memory);
}

struct Launch {
  dim3 blocks;
  unsigned threads = 0;
  size_t shared_bytes = 0;
};

/// Queues a kernel, and returns CUDA's error message or null.
template <class Problem>
const char* queue(void (*kernel)(Problem), const Launch& launch, void* stream, const Problem& problem) {
  cudaLaunchConfig_t config{};
  config.gridDim = launch.blocks;
  config.blockDim = dim3(launch.threads);
  config.dynamicSmemBytes = launch.shared_bytes;
  config.stream = static_cast<cudaStream_t>(stream);
  if (cudaLaunchKernelEx(&config, kernel, problem) == cudaSuccess) return nullptr;
  return cudaGetErrorString(cudaGetLastError());  // This also clears the error, which LibTorch would report later.
}

/// A launch of at least `threads` threads, for kernels in which they work alone.
inline Launch at_least(int64_t threads) {
  constexpr int kBlock = 128;
  return {dim3(static_cast<unsigned>(pieces_of(threads, kBlock))), kBlock};
}

__device__ inline int64_t this_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class T, int kCount, bool kIsPaired = sizeof(T) == 2 && kCount % 2 == 0>
struct Numbers {
  T values[kCount];

  __device__ float operator[](int i) const { return static_cast<float>(values[i]); }
  __device__ void set(int i, float value) { values[i] = static_cast<T>(value); }
};

/// Keeps two 16-bit values in each register. Otherwise nvcc unpacks them as soon as they are loaded, which waits for
/// the load and doubles the registers. Values must be set in ascending order.
template <class T, int kCount>
struct Numbers<T, kCount, true> {
  uint32_t pairs[kCount / 2];

  __device__ float operator[](int i) const {
    const auto bits = static_cast<uint16_t>(pairs[i / 2] >> (i % 2 * 16));
    T value;
    memcpy(static_cast<void*>(&value), &bits, sizeof bits);
    return static_cast<float>(value);
  }
  __device__ void set(int i, float value) {
    const auto rounded = static_cast<T>(value);
    uint16_t bits = 0;
    memcpy(&bits, &rounded, sizeof bits);
    pairs[i / 2] = i % 2 == 0 ? bits : pairs[i / 2] | uint32_t{bits} << 16;
  }
};

/// Consecutive values that are loaded or stored together.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < kWideBytes ? sizeof(T) * kCount : kWideBytes) Pack : Numbers<T, kCount> {
  /// These access `memory` as an array of packs, so it must be aligned like one. The tests check the alignment of each
  /// reference that is bound.
  __device__ static Pack load(const void* memory, int64_t index) {
    const Pack& place = static_cast<const Pack*>(memory)[index];
    return place;
  }
  __device__ void store(void* memory, int64_t index) const {
    Pack& place = static_cast<Pack*>(memory)[index];
    place = *this;
  }
};

/// The value type and the pack size for which a kernel is compiled.
template <class T, int kCount>
struct Format {
  static constexpr int kChannels = kCount;
  using Values = Pack<T, kCount>;
  using Value = Pack<T, 1>;
};

/// Returns body(Format), with the format for rows of `channels` values.
template <class Body>
const char* with_format(NumberType type, int channels, const Body& body) {
  const bool is_wide = channels_per_thread(type, channels) > 1;
  if (type == NumberType::float32) return is_wide ? body(Format<float, 4>()) : body(Format<float, 1>());
  if (type == NumberType::float16) return is_wide ? body(Format<__half, 8>()) : body(Format<__half, 1>());
  return is_wide ? body(Format<__nv_bfloat16, 8>()) : body(Format<__nv_bfloat16, 1>());
}

}  // namespace lockstep::kernels
