#include <ATen/ATen.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>
#include <fmt/ranges.h>

#include <span>

#include "lib/core/process.h"
#include "lib/device/gpu.h"

namespace lockstep::gpu {
namespace {

std::string format_version(int version) { return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10); }

/// Formats a GPU's UUID as nvidia-smi prints it.
std::string format_uuid(const cudaUUID_t& uuid) {
  const auto part = [&](size_t first, size_t count) {
    const std::span bytes(reinterpret_cast<const uint8_t*>(uuid.bytes) + first, count);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
  };
  return fmt::format("GPU-{}-{}-{}-{}-{}", part(0, 4), part(4, 2), part(6, 2), part(8, 2), part(10, 6));
}

std::string explain(cudaError_t status) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver was found";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the driver supports up to {}, but this trainer needs {} (LOCKSTEP_CUDA=12 jobs/setup.sh builds for older "
        "drivers)",
        format_version(driver), format_version(CUDART_VERSION));
  }
  const auto visible = environment_variable("CUDA_VISIBLE_DEVICES");
  return fmt::format("CUDA says '{}'{}", cudaGetErrorString(status),
                     visible ? fmt::format(", with CUDA_VISIBLE_DEVICES='{}'", *visible) : "");
}

}  // namespace

std::optional<std::string> toolkit() { return format_version(CUDART_VERSION); }

Survey survey() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0) {
    static_cast<void>(cudaGetLastError());  // Clears the error, which LibTorch would otherwise report later.
    return {.why_none = explain(status == cudaSuccess ? cudaErrorNoDevice : status)};
  }
  Survey found;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp card{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&card, index));
    found.cards.push_back(
        {card.name, format_uuid(card.uuid), static_cast<int64_t>(card.totalGlobalMem), /*has_bf16=*/card.major >= 8});
  }
  return found;
}

at::Device select(int index) {
  const at::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(index));
  c10::cuda::set_device(device.index());
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::device_synchronize();  // Creates the context, so that a busy or broken GPU fails here.
  return device;
}

MemoryUse memory_use() {
  constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  const auto statistics = c10::cuda::CUDACachingAllocator::getDeviceStats(c10::cuda::current_device());
  return {statistics.allocated_bytes[kAllPools].peak, statistics.reserved_bytes[kAllPools].current};
}

at::Tensor pinned_bytes(int64_t bytes) { return at::empty({bytes}, at::dtype(at::kByte).pinned_memory(true)); }

void* native_handle(c10::Stream stream) { return c10::cuda::CUDAStream(stream).stream(); }

std::function<void()> capture(const std::function<void()>& work) {
  GraphPool own;
  return capture_into(own, work);
}

std::function<void()> capture_into(GraphPool& pool, const std::function<void()>& work) {
  // A graph takes its memory from a separate pool, and nothing can be returned to the driver during a capture.
  c10::cuda::device_synchronize();
  c10::cuda::CUDACachingAllocator::emptyCache();

  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  // LibTorch refuses to use a pool again after its last graph is gone, so the pool's number lives as long as they do.
  auto number = std::static_pointer_cast<at::cuda::MempoolId_t>(pool.handle.lock());
  if (!number) pool.handle = number = std::make_shared<at::cuda::MempoolId_t>(at::cuda::graph_pool_handle());
  // The default mode would also forbid the queries of NCCL's watchdog, on another thread.
  graph->capture_begin(*number, cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    try {
      graph->capture_end();        // Destructors on the way out use the stream.
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): it only follows from the first error.
    }
    throw;
  }
  graph->capture_end();
  return [graph, number] { graph->replay(); };
}

bool is_capturing() { return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None; }

}  // namespace lockstep::gpu
