#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/comm/topology.h"
#include "lib/device/device.h"

namespace lockstep {

/// The settings train.device, train.transport and train.timeout_seconds.
struct DeviceRequest {
  std::string device = "auto";
  std::string transport = "auto";
  double timeout_seconds = 600;
};

/// This rank's device, and the communicator for tensors on that device. The device is the CPU until open() is called.
class DeviceGroup {
 public:
  /// `host` must outlive it.
  explicit DeviceGroup(Communicator& host) : host_(host) {}
  DeviceGroup(const DeviceGroup&) = delete;  // The communicator refers to the device.
  DeviceGroup& operator=(const DeviceGroup&) = delete;

  /// Chooses this rank's device and creates its communicator. Collective. Throws an InputError if the request cannot be
  /// met, or if GPUs allocated to the job would stay idle although the CPU was not requested. Once a process has opened
  /// a GPU, later calls change nothing.
  void open(const DeviceRequest& request, const Topology& topology, Alarm& alarm);

  /// Collective. All CUDA graphs must be destroyed first, or NCCL waits for them.
  void close() { comm().close(); }

  const Device& device() const { return device_; }
  Communicator& comm() const { return gpu_comm_ ? *gpu_comm_ : host_; }

  /// A second communicator, for small all-reduces of CPU tensors that must not queue behind the collectives of comm().
  /// The two communicators are not ordered with each other. The first call is collective. There is no equivalent for
  /// GPU tensors, because NCCL can hang if ranks use two communicators in different orders.
  Communicator& express();

  /// A description of each rank's GPU, indexed by rank; empty on CPUs.
  const std::vector<std::string>& cards() const { return cards_; }

 private:
  Communicator& host_;
  Device device_;
  std::unique_ptr<Communicator> gpu_comm_;
  std::unique_ptr<Communicator> express_;
  std::vector<std::string> cards_;
};

}  // namespace lockstep
