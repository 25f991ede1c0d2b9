#pragma once

#include <functional>
#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/comm/device_group.h"
#include "lib/comm/topology.h"
#include "lib/comm/watchdog.h"

namespace lockstep {

/// This process among the ranks of its job. Without a launcher it is the only one.
struct World {
  Communicator& comm;  ///< For CPU tensors and for agreeing on things.
  Alarm& alarm;
  Topology topology;
  DeviceGroup devices{comm};     ///< For the model's tensors.
  Watchdog* watchdog = nullptr;  ///< run_on_all_ranks() gives one.

  /// The threads that this rank can keep busy.
  int cores() const { return topology.cores_for(comm.rank()); }

  /// From now on a hang ends the job. Collective.
  void watch(const Deadlines& deadlines) const {
    if (watchdog != nullptr) watchdog->watch(deadlines, topology);
  }
};

/// Such as "Open MPI v5.0.9".
std::string mpi_version();

/// Starts MPI, runs `job`, and shuts MPI down once every rank is through. If `job` throws on any rank, the whole job
/// ends with that one message. Once a process, on the main thread. Returns the exit status.
int run_on_all_ranks(const std::function<ExitStatus(World&)>& job);

}  // namespace lockstep
