// Replaces cuda.cpp in a CPU-only build.

#include "lib/core/error.h"
#include "lib/device/gpu.h"

namespace lockstep::gpu {
namespace {

constexpr const char* kWhy = "this trainer was built for CPUs only (LOCKSTEP_CUDA=1 jobs/setup.sh builds for GPUs)";

[[noreturn]] void refuse() { fail("{}", kWhy); }

}  // namespace

std::optional<std::string> toolkit() { return std::nullopt; }
Survey survey() { return {.why_none = kWhy}; }

at::Device select(int /*index*/) { refuse(); }
MemoryUse memory_use() { refuse(); }
at::Tensor pinned_bytes(int64_t /*bytes*/) { refuse(); }
void* native_handle(c10::Stream /*stream*/) { refuse(); }
std::function<void()> capture(const std::function<void()>& /*work*/) { refuse(); }
std::function<void()> capture_into(GraphPool& /*pool*/, const std::function<void()>& /*work*/) { refuse(); }
bool is_capturing() { return false; }

}  // namespace lockstep::gpu
