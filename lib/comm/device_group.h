#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/comm/topology.h"
#include "lib/device/device.h"

namespace lockstep {

/// The settings of these names under `train`.
struct DeviceRequest {
  std::string device = "auto";
  std::string transport = "auto";
  double timeout_seconds = 600;
};

/// The device of this rank, and the communicator between the tensors on those of all ranks. Until open(), the CPU.
class DeviceGroup {
 public:
  /// `host` must outlive it.
  explicit DeviceGroup(Communicator& host) : host_(host) {}
  DeviceGroup(const DeviceGroup&) = delete;  // The communicator refers to the device.
  DeviceGroup& operator=(const DeviceGroup&) = delete;

  /// Collective. Throws an InputError if the request cannot be met, or would leave allocated GPUs idle unasked.
  /// A process keeps the GPU that it has opened, whatever is requested later.
  void open(const DeviceRequest& request, const Topology& topology, Alarm& alarm);

  /// Collective. All graphs must be gone, or NCCL waits for them.
  void close() { comm().close(); }

  const Device& device() const { return device_; }
  Communicator& comm() const { return gpu_comm_ ? *gpu_comm_ : host_; }

  /// For small sums of CPU tensors that must not queue behind those of comm(), and have no order with them. The first
  /// call is collective. GPUs have none: NCCL can hang if two communicators are used in differing orders.
  Communicator& express();

  /// Each rank's card, by rank; empty on CPUs.
  const std::vector<std::string>& cards() const { return cards_; }

 private:
  Communicator& host_;
  Device device_;
  std::unique_ptr<Communicator> gpu_comm_;
  std::unique_ptr<Communicator> express_;
  std::vector<std::string> cards_;
};

}  // namespace lockstep
