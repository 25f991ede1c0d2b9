#pragma once

#include "lib/comm/network.h"

namespace lockstep::doctor {

using network::active_rdma_adapters;
using network::has_rdma_device_open;
using network::rated_bytes_per_second;
using network::tcp_bytes_received;

}  // namespace lockstep::doctor
