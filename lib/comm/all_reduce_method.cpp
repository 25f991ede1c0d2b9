#include "lib/comm/all_reduce_method.h"

#include <atomic>

#include "lib/comm/halving_plan.h"
#include "lib/comm/mpi_transfers.h"
#include "lib/comm/network.h"
#include "lib/core/process.h"

namespace lockstep {
namespace {

std::atomic<bool> halves = false;
bool is_forced = false;
bool can_halve = false;
bool is_over_tcp = false;

int64_t count_tcp_bytes() {
  int64_t total = 0;
  for (const auto& [interface, bytes] : network::tcp_bytes_received()) total += bytes;
  return total;
}

/// Passes a message round the ranks, and asks the kernel whether it came through a socket on any of them.
bool runs_over_tcp(MPI_Comm comm, int rank, int ranks) {
  std::vector<std::byte> sent(size_t{256} << 10);
  std::vector<std::byte> received(sent.size());
  const int64_t before = count_tcp_bytes();
  check_mpi(MPI_Barrier(comm), "start-up");
  exchange_messages(comm, {{(rank + 1) % ranks, sent}}, {{(rank + ranks - 1) % ranks, received}});
  int uses_tcp = count_tcp_bytes() - before >= std::ssize(sent) ? 1 : 0;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &uses_tcp, 1, MPI_INT, MPI_MAX, comm), "start-up");
  return uses_tcp != 0;
}

}  // namespace

std::string all_reduce_method() { return halves && can_halve ? "halving" : "mpi"; }

std::string all_reduce_method(const Communicator& comm) {
  return comm.name().starts_with("NCCL") ? "nccl" : all_reduce_method();
}

bool is_mpi_over_tcp() { return is_over_tcp; }

void keep_all_reduce_method(const std::string& method) {
  if (!is_forced) halves = method == "halving";
}

void choose_all_reduce_method(int hosts) {
  HalvingSum::check_choice();
  MPI_Comm comm = duplicate_world();
  int rank = 0;
  int ranks = 1;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  char initial = environment_variable("LOCKSTEP_ALL_REDUCE").value_or("")[0];
  check_mpi(MPI_Bcast(&initial, 1, MPI_CHAR, 0, comm), "start-up");
  is_forced = initial != 0;
  can_halve = suits_halving(ranks);
  is_over_tcp = hosts > 1 && runs_over_tcp(comm, rank, ranks);
  halves = is_forced ? initial == 'h' : is_over_tcp;
  MPI_Comm_free(&comm);
}

}  // namespace lockstep
