// lib/device/gpu.h for the simulation. LOCKSTEP_SIMULATED_GPUS is the number of cards that each rank sees (by
// default 8), or "own": one, which no other rank sees.

#include "lib/device/gpu.h"

#include <ATen/ATen.h>
#include <unistd.h>

#include "lib/core/process.h"
#include "test/simulated_gpu/streams.h"

namespace lockstep {
namespace {

void free_pinned(void* block) { delete[] static_cast<uint8_t*>(block); }

}  // namespace

bool simulation::is_pinned(const at::Tensor& tensor) {
  return tensor.storage().data_ptr().get_deleter() == free_pinned;
}

namespace gpu {

std::optional<std::string> toolkit() { return "a simulation"; }

Survey survey() {
  const std::string seen = environment_variable("LOCKSTEP_SIMULATED_GPUS").value_or("8");
  Survey found{.why_none = "none is simulated"};
  for (int index = 0; index < (seen == "own" ? 1 : std::stoi(seen)); ++index) {
    found.cards.push_back({"simulated card", fmt::format("GPU-{}", seen == "own" ? getpid() : index),
                           simulation::capacity_bytes(), /*has_bf16=*/true});
  }
  return found;
}

at::Device select(int index) {
  const at::Device device(c10::kPrivateUse1, static_cast<c10::DeviceIndex>(index));
  c10::impl::getDeviceGuardImpl(device.type())->setDevice(device);
  return device;
}

MemoryUse memory_use() { return {simulation::peak_bytes(), simulation::used_bytes()}; }

at::Tensor pinned_bytes(int64_t bytes) {
  auto* block = new uint8_t[bytes];
  return at::for_blob(block, {bytes}).context(block, free_pinned).options(at::kByte).make_tensor();
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): an opaque handle.
void* native_handle(c10::Stream stream) { return reinterpret_cast<void*>(stream.id()); }

std::function<void()> capture(const std::function<void()>& work) { return simulation::capture(work); }
std::function<void()> capture_into(GraphPool& /*pool*/, const std::function<void()>& work) { return capture(work); }
bool is_capturing() { return simulation::is_capturing(); }

}  // namespace gpu
}  // namespace lockstep
