#pragma once

#include <functional>
#include <memory>

#include "lib/comm/alarm.h"
#include "lib/comm/communicator.h"
#include "lib/comm/device_group.h"
#include "lib/comm/topology.h"
#include "lib/comm/watchdog.h"

namespace lockstep {

/// This process's view of the MPI job. Without a launcher, the job has one rank.
struct World {
  Communicator& comm;  ///< The communicator for CPU tensors and control messages.
  Alarm& alarm;
  Topology topology;
  DeviceGroup devices{comm};     ///< The device and the communicator for the model's tensors.
  Watchdog* watchdog = nullptr;  ///< Set by run_on_all_ranks().

  /// The number of threads that this rank can keep busy.
  int cores() const { return topology.cores_for(comm.rank()); }

  /// Starts the watchdog, so that a hang ends the job. Collective.
  void watch(const Deadlines& deadlines) const {
    if (watchdog != nullptr) watchdog->watch(deadlines, topology);
  }
};

/// Returns a text such as "Open MPI v5.0.9".
std::string mpi_version();

/// Starts MPI, runs `job`, and shuts MPI down once every rank has finished. If `job` throws on any rank, the whole job
/// ends with that one message. Call it once per process, on the main thread. Returns the exit status.
int run_on_all_ranks(const std::function<ExitStatus(World&)>& job);

}  // namespace lockstep
