#pragma once

// What Linux says of this process's network. Asking the kernel works for any MPI and for NCCL alike.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep::doctor {

/// What this process's open TCP connections have received, by interface.
std::map<std::string, int64_t> tcp_bytes_received();

/// 0 if the driver does not say.
double rated_bytes_per_second(const std::string& interface);

/// The adapters for InfiniBand, RoCE or Omni-Path that have an active port.
std::vector<std::string> active_rdma_adapters();

bool has_rdma_device_open();

}  // namespace lockstep::doctor
