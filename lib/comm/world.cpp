#include "lib/comm/world.h"

#include <c10/util/Exception.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "lib/comm/mpi_communicator.h"
#include "lib/comm/mpi_support.h"
#include "lib/core/files.h"
#include "lib/core/process.h"

namespace lockstep {
namespace {

bool is_on_one_host() {
  if (const auto size = environment_variable("OMPI_COMM_WORLD_SIZE")) {
    return size == environment_variable("OMPI_COMM_WORLD_LOCAL_SIZE");
  }
  return !environment_variable("PMIX_RANK") && !environment_variable("PMI_RANK") &&
         !environment_variable("SLURM_PROCID");
}

void start_mpi() {
  // Shared memory serves one host. Probing the network transports takes over a second, and warns if there is none.
  if (is_on_one_host() && !environment_variable("OMPI_MCA_pml") && !environment_variable("OMPI_MCA_btl")) {
    setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
    setenv("OMPI_MCA_btl", "^tcp,ofi,uct,usnic,openib", /*replace=*/0);
  }
  // The communication thread shares its cores with compute threads; waiting for a peer, it must let them run.
  setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*replace=*/0);
  // MPI gets host memory only, and its CUDA support is not safe beside NCCL.
  setenv("OMPI_MCA_accelerator", "null", /*replace=*/0);
  // Or a replayed step would take a path through the network that no eager step took, and that is known to hang.
  // Here, because the environment must not change once there are threads.
  setenv("NCCL_GRAPH_REGISTER", "0", /*replace=*/0);
  int granted = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &granted), "start-up");
  int size = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1 && granted < MPI_THREAD_MULTIPLE) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) std::fputs("error: this MPI does not grant MPI_THREAD_MULTIPLE; use a build that does\n", stderr);
    MPI_Finalize();
    std::exit(static_cast<int>(ExitStatus::failed));
  }
}

Topology gather_topology(Communicator& comm) {
  std::vector<Placement> placements;
  for (const std::string& text : gather_bytes(comm, Placement::of_this_process().serialize(), {"start-up"})) {
    placements.push_back(Placement::parse(text));
  }
  return Topology(std::move(placements));
}

ExitStatus run_guarded(const std::function<ExitStatus(World&)>& job) {
  Alarm alarm;
  const std::unique_ptr<Communicator> comm = make_mpi_communicator();
  try {
    World world{*comm, alarm, gather_topology(*comm)};
    const ExitStatus status = job(world);
    // Launchers kill the others at the first exit with a status, so no rank leaves before all outputs are durable.
    barrier(*comm, {"shutting down"});
    world.devices.close();
    return status;
  } catch (const InputError& error) {
    alarm.raise(ExitStatus::bad_input, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    const std::string message = fmt::format("cannot use {}: {}", error.path1().string(), error.code().message());
    alarm.raise(is_users_fault(error.code().value()) ? ExitStatus::bad_input : ExitStatus::failed, message);
  } catch (const c10::OutOfMemoryError& error) {
    alarm.raise(ExitStatus::failed,
                fmt::format("out of GPU memory; lower train.micro_batch (a step keeps its train.global_batch, in more "
                            "pieces), or validate.batch if this was a validation; train.graph=false also saves a "
                            "little. LibTorch says: {}",
                            error.what_without_backtrace()));
  } catch (const c10::Error& error) {
    alarm.raise(ExitStatus::failed, error.what_without_backtrace());
  } catch (const std::exception& error) {
    alarm.raise(ExitStatus::failed, error.what());
  }
}

}  // namespace

int run_on_all_ranks(const std::function<ExitStatus(World&)>& job) {
  start_mpi();
  const ExitStatus status = run_guarded(job);
  MPI_Finalize();
  return static_cast<int>(status);
}

}  // namespace lockstep
