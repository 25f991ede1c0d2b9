#pragma once

// Queries Linux about this process's network use. Asking the kernel works for any MPI and for NCCL alike.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep::network {

/// Returns the bytes received by this process's open TCP connections, for each network interface.
std::map<std::string, int64_t> tcp_bytes_received();

/// Returns the nominal speed of a network interface, or 0 if its driver does not report one.
double rated_bytes_per_second(const std::string& interface);

/// The adapters for InfiniBand, RoCE or Omni-Path that have an active port.
std::vector<std::string> active_rdma_adapters();

bool has_rdma_device_open();

}  // namespace lockstep::network
