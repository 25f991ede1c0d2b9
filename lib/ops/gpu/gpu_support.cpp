#include "lib/ops/gpu/gpu_support.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstdio>

#include "lib/device/gpu.h"

namespace lockstep::ops {

void* current_stream(at::Device device) {
  return gpu::native_handle(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

bool passes_its_trial(std::string_view kernel, const std::function<bool()>& agrees) try {
  if (!agrees()) fail("it differs from the reference");
  return true;
} catch (const c10::OutOfMemoryError&) {
  throw;
} catch (const std::exception& error) {
  std::fputs(
      fmt::format("warning: the GPU kernel of {} is not used ({}); please report this\n", kernel, error.what()).c_str(),
      stderr);
  return false;
}

}  // namespace lockstep::ops
