#include "lib/device/device.h"

#include <ATen/Version.h>

#include <c10/core/AutogradState.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <chrono>
#include <thread>

namespace lockstep {

Event::Event(c10::Stream stream) : event_(std::make_shared<c10::Event>(stream.device_type())) {
  event_->record(stream);
}

void Event::precede(c10::Stream stream) const {
  if (event_) event_->block(stream);
}

bool Event::has_passed() const { return !event_ || event_->query(); }

void Event::wait() const {
  while (!has_passed()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

Device::Device(int index, gpu::Card card) {
  const at::Device device = gpu::select(index);
  const c10::impl::VirtualGuardImpl streams(device.type());
  gpu_ = {std::move(card), streams.getStreamFromGlobalPool(device), streams.getStreamFromGlobalPool(device),
          streams.getStreamFromGlobalPool(device, /*isHighPriority=*/true)};
  // The stream is switched permanently, and before any parameter exists: the default stream cannot be captured, and
  // autograd accumulates a gradient on the stream where it first saw the parameter.
  streams.exchangeStream(gpu_->compute);
  // With one GPU per process, autograd's own thread would only add a thread switch, and call the reducer off the main
  // thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

void Device::wait_until_idle() const {
  if (gpu_) Event(gpu_->compute).wait();
}

void Device::enter_on_this_thread() const { c10::impl::VirtualGuardImpl(id().type()).setDevice(id()); }

std::string hardware_kind(const Device& device) {
  if (device.is_gpu()) return device.card().name;
#if defined(__x86_64__)
  return (__builtin_cpu_is("intel") ? "Intel " : (__builtin_cpu_is("amd") ? "AMD " : "")) + at::get_cpu_capability();
#else
  return "Arm " + at::get_cpu_capability();
#endif
}

}  // namespace lockstep
