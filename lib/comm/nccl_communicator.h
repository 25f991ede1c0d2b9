#pragma once

// The build picks nccl_communicator.cpp or no_nccl.cpp.

#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/device/device.h"

namespace lockstep {

/// Creates an NCCL communicator over the ranks of `host`, each of which needs its own GPU. Collectives run on the
/// device's collective stream, and the host never waits for them. If one fails or takes longer than `timeout_seconds`,
/// a monitoring thread aborts the job through `alarm`. Collective; `device` and `alarm` must outlive the result.
std::unique_ptr<Communicator> make_nccl_communicator(Communicator& host, const Device& device, double timeout_seconds,
                                                     Alarm& alarm);

}  // namespace lockstep
