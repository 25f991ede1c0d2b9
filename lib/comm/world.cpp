#include "lib/comm/world.h"

#include <c10/util/Exception.h>
#include <torch/version.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "lib/comm/all_reduce_method.h"
#include "lib/comm/mpi_communicator.h"
#include "lib/comm/mpi_support.h"
#include "lib/core/files.h"
#include "lib/core/outcome.h"
#include "lib/core/process.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/core/version.h"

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
  // Shared memory is enough on one host. Probing the network transports takes over a second, and warns if there is
  // none.
  if (is_on_one_host() && !environment_variable("OMPI_MCA_pml") && !environment_variable("OMPI_MCA_btl")) {
    setenv("OMPI_MCA_pml", "ob1", /*replace=*/0);
    setenv("OMPI_MCA_btl", "^tcp,ofi,uct,usnic,openib", /*replace=*/0);
  }
  // Over TCP, a large message would be sent in one piece, and the handshake reply that lets the peer start sending
  // would queue behind it. With fragments both directions run at once, which halves the time of an all-reduce.
  setenv("OMPI_MCA_btl_tcp_flags", "send,inplace", /*replace=*/0);
  // The communication thread shares its cores with compute threads; waiting for a peer, it must let them run. Between
  // hosts it paces itself instead, because the link would go idle for a time slice at each yield.
  if (is_on_one_host() || environment_variable("SLURM_STEP_NUM_NODES") == "1")
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*replace=*/0);
  // MPI gets host memory only, and its CUDA support is not safe beside NCCL.
  setenv("OMPI_MCA_accelerator", "null", /*replace=*/0);
  // With buffer registration, a step replayed as a CUDA graph would use a network path that no eager step has used,
  // which is known to hang. It is set here because the environment must not change once there are threads.
  setenv("NCCL_GRAPH_REGISTER", "0", /*replace=*/0);
  int granted = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &granted), "start-up");
  int size = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1 && granted < MPI_THREAD_MULTIPLE) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) std::fputs("error: this MPI does not grant MPI_THREAD_MULTIPLE; use an MPI that does\n", stderr);
    MPI_Finalize();
    std::exit(static_cast<int>(ExitStatus::failed));
  }
}

// A launcher that does not speak our MPI's protocol starts each task as "rank 0 of 1", and they would share a folder.
void refuse_separate_worlds(const Communicator& comm) {
  if (comm.size() > 1 || environment_variable("LOCKSTEP_SEPARATE_TASKS")) return;
  struct Launcher {
    const char* size;
    const char* rank;
    const char* advice;
  };
  constexpr const char* kOtherMpi =
      "use the mpirun of the MPI that the trainer was built with, as jobs/env.sh finds it";
  // A launcher may itself have been started by one that comes later in the list, so the first that is found decides.
  for (const auto& [size, rank, advice] :
       {Launcher{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", kOtherMpi},
        Launcher{"MPI_LOCALNRANKS", "PMI_RANK", kOtherMpi},
        Launcher{"WORLD_SIZE", "RANK", "start the trainer with mpirun or srun, not with torchrun"},
        Launcher{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
                 "use srun --mpi=pmix, or for MPICH --mpi=pmi2 or --mpi=cray_shasta, or mpirun"},
        Launcher{"PMI_SIZE", "PMI_RANK", kOtherMpi}}) {
    auto tasks = parse_integer(environment_variable(size).value_or(""));
    // MPICH's launcher is known by its count for this host, and has the job's size in PMI_SIZE.
    if (tasks && size == std::string_view("MPI_LOCALNRANKS"))
      tasks = parse_integer(environment_variable("PMI_SIZE").value_or(""));
    // A job script may export WORLD_SIZE for other programs, but only a launcher sets RANK.
    if (!tasks || (size == std::string_view("WORLD_SIZE") && !environment_variable(rank))) continue;
    if (*tasks == 1) return;
    if (environment_variable(rank).value_or("0") != "0") {
      // Give task 0 time to print the error: the launcher kills it as soon as another task exits.
      std::this_thread::sleep_for(std::chrono::seconds(2));
      MPI_Finalize();
      std::_Exit(static_cast<int>(ExitStatus::bad_input));
    }
    bad_input(
        "{} tasks were started ({}), but MPI has not joined them, so each would run alone; {}. If that is intended, "
        "set LOCKSTEP_SEPARATE_TASKS=1",
        *tasks, size, advice);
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
  Watchdog watchdog(alarm);
  if (comm->is_root()) forget_earlier_outcome();
  try {
    refuse_separate_worlds(*comm);
    require_agreement(
        *comm,
        {{"the trainer's version", fmt::format("{} ({})", version(), commit())}, {"LibTorch's version", TORCH_VERSION}},
        "give every host the same build");
    World world{.comm = *comm, .alarm = alarm, .topology = gather_topology(*comm), .watchdog = &watchdog};
    choose_all_reduce_method(world.topology.hosts());
    const ExitStatus status = job(world);
    pulse::enter({"shutting down"}, pulse::Pace::slow);
    // Launchers kill all ranks once one exits with a non-zero status, so no rank exits before all outputs are on disk.
    barrier(*comm, {"shutting down"});
    if (comm->is_root()) record_outcome(name_of(status));
    watchdog.close();
    world.devices.close();
    return status;
  } catch (const InputError& error) {
    alarm.raise(ExitStatus::bad_input, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    const std::string message = fmt::format("cannot use {}: {}", error.path1().string(), error.code().message());
    alarm.raise(is_users_fault(error.code().value()) ? ExitStatus::bad_input : ExitStatus::failed, message);
  } catch (const std::system_error& error) {
    const bool lacks_thread = error.code() == std::errc::resource_unavailable_try_again;
    alarm.raise(ExitStatus::failed,
                lacks_thread ? "the system refused to start another thread; lower data.workers or train.threads, or "
                               "raise the limits on processes and memory (ulimit -u and ulimit -v)"
                             : error.what());
  } catch (const std::bad_alloc&) {
    alarm.raise(
        ExitStatus::failed,
        "out of memory; give each rank more memory, or lower data.workers, train.micro_batch or validate.batch");
  } catch (const c10::OutOfMemoryError& error) {
    alarm.raise(ExitStatus::failed,
                fmt::format("out of GPU memory; lower train.micro_batch (gradient accumulation keeps "
                            "train.global_batch the same), or validate.batch if this happened during validation; "
                            "train.graph=false also saves a little. LibTorch says: {}",
                            error.what_without_backtrace()));
  } catch (const c10::Error& error) {
    alarm.raise(ExitStatus::failed, error.what_without_backtrace());
  } catch (const std::exception& error) {
    alarm.raise(ExitStatus::failed, error.what());
  }
}

}  // namespace

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view whole = text.data();
  std::string version(whole.substr(0, whole.find_first_of(",\n")));
  std::ranges::replace(version, '\t', ' ');  // MPICH aligns its version with tabs and spaces.
  const auto repeated = std::ranges::unique(version, [](char one, char other) { return one == ' ' && other == ' '; });
  version.erase(repeated.begin(), repeated.end());
  return version;
}

int run_on_all_ranks(const std::function<ExitStatus(World&)>& job) {
  start_mpi();
  const ExitStatus status = run_guarded(job);
  MPI_Finalize();
  return static_cast<int>(status);
}

}  // namespace lockstep
