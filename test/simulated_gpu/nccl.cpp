// NCCL's non-blocking mode, over MPI: every call is in progress at first, and takes effect only at the second poll.
//
// LOCKSTEP_SIMULATED_FAULT is "connect" (the ranks never meet), "wrong" (the last rank's sums are off), or "stall N" or
// "error N" (the last rank's Nth collective never ends, silently or with an asynchronous error).

#include "test/simulated_gpu/nccl.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "lib/comm/mpi_support.h"
#include "lib/core/process.h"
#include "test/simulated_gpu/streams.h"

namespace simulation = lockstep::simulation;

struct ncclComm {
  MPI_Comm mpi = lockstep::duplicate_world();
  std::string fault = lockstep::environment_variable("LOCKSTEP_SIMULATED_FAULT").value_or("");
  bool is_last = false;
  bool is_finalized = false;
  int collectives = 0;
  int polls = 0;
  simulation::Task in_progress;
  std::atomic<ncclResult_t> error = ncclSuccess;

  ncclResult_t begin(simulation::Task effect) {
    if (in_progress || is_finalized) return ncclInvalidUsage;
    in_progress = std::move(effect);
    polls = 0;
    return ncclInProgress;
  }

  ncclResult_t begin_collective(cudaStream_t stream, const std::vector<const void*>& places,
                                const simulation::Task& call) {
    return begin([=, this] {
      simulation::Memories used(places.size());
      std::ranges::transform(places, used.begin(), simulation::Memory::at);
      simulation::queue_collective(reinterpret_cast<c10::StreamId>(stream), used, [=, this] {
        fail_if_due();
        call();
      });
    });
  }

  void fail_if_due() {
    if (!is_last || !fault.ends_with(fmt::format(" {}", ++collectives))) return;
    if (fault.starts_with("error")) error = ncclRemoteError;
    while (true) pause();
  }
};

namespace {

MPI_Datatype mpi_type(ncclDataType_t type) {
  return std::array<MPI_Datatype, 4>{MPI_BYTE, MPI_INT64_T, MPI_FLOAT, MPI_DOUBLE}[type];
}

struct Group {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<const void*> places;
  std::vector<std::function<void(MPI_Request*)>> starts;
};
std::optional<Group> open_group;

template <class Place, class Start>
ncclResult_t add_to_group(Start start, Place* place, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                          cudaStream_t stream) {
  if (!open_group) return ncclInvalidUsage;
  open_group->comm = comm;
  open_group->stream = stream;
  open_group->places.push_back(place);
  open_group->starts.emplace_back([=](MPI_Request* request) {
    start(place, static_cast<int>(count), mpi_type(type), peer, /*tag=*/0, comm->mpi, request);
  });
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = 0;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclRemoteError ? "network error" : "invalid usage";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  // At the end and after zeros, so that all the bytes must travel.
  fmt::format_to(&id->internal[112], "{}", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  *comm = new ncclComm;
  (*comm)->is_last = rank == ranks - 1;
  ncclUniqueId first = id;
  MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, (*comm)->mpi);
  if (config->blocking != 0 || std::memcmp(&first, &id, sizeof id) != 0) return ncclInvalidUsage;
  return (*comm)->begin([] {});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->in_progress && comm->fault != "connect" && ++comm->polls == 2) std::exchange(comm->in_progress, {})();
  *state = comm->in_progress ? ncclInProgress : comm->error.load();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return comm->begin([comm] { comm->is_finalized = true; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  std::fputs(comm->is_finalized ? "simulated NCCL: closed\n" : "simulated NCCL: destroyed in use\n", stderr);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) {
  std::fputs("simulated NCCL: aborted\n", stderr);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t /*operation*/,
                           ncclComm_t comm, cudaStream_t stream) {
  return comm->begin_collective(stream, {from, to}, [=] {
    MPI_Allreduce(from == to ? MPI_IN_PLACE : from, to, static_cast<int>(count), mpi_type(type), MPI_SUM, comm->mpi);
    if (comm->is_last && comm->fault == "wrong" && type == ncclFloat32) *static_cast<float*>(to) += 0.01F;
  });
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  if (from != to) return ncclInvalidUsage;
  return comm->begin_collective(stream, {from, to},
                                [=] { MPI_Bcast(to, static_cast<int>(count), mpi_type(type), root, comm->mpi); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return comm->begin_collective(stream, {from, to}, [=] {
    MPI_Allgather(from, static_cast<int>(count), mpi_type(type), to, static_cast<int>(count), mpi_type(type),
                  comm->mpi);
  });
}

ncclResult_t ncclGroupStart() {
  open_group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_to_group(MPI_Isend, from, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add_to_group(MPI_Irecv, to, count, type, peer, comm, stream);
}

ncclResult_t ncclGroupEnd() {
  const Group group = std::exchange(open_group, std::nullopt).value();
  return group.comm->begin_collective(group.stream, group.places, [starts = group.starts] {
    std::vector<MPI_Request> requests(starts.size());
    for (size_t i = 0; i < starts.size(); ++i) starts[i](&requests[i]);
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  });
}
