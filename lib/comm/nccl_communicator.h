#pragma once

// The build picks nccl_communicator.cpp or no_nccl.cpp.

#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/device/device.h"

namespace lockstep {

/// Over the ranks of `host`, each with a GPU of its own. Collectives run on the device's collective stream, and the
/// host never waits for them. If one fails or takes longer than `timeout_seconds`, a thread raises the alarm.
/// Collective; `device` and `alarm` must outlive it.
std::unique_ptr<Communicator> make_nccl_communicator(Communicator& host, const Device& device, double timeout_seconds,
                                                     Alarm& alarm);

}  // namespace lockstep
