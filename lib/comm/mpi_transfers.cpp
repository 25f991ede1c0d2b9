#include "lib/comm/mpi_transfers.h"

#include <algorithm>

#include "lib/core/process.h"

namespace lockstep {
namespace {

// Below this size latency dominates, and MPI_Allreduce needs fewer rounds.
constexpr size_t kLeastBytes = size_t{256} << 10;
constexpr size_t kMostBytes = size_t{256} << 20;  // Summed at a time, which bounds the size of the receive buffer.
constexpr int kMostPeers = 32;                    // The most ranks that exchange with each other in one round.

std::string choice() { return environment_variable("LOCKSTEP_ALL_REDUCE").value_or("halving"); }

int least_factor(int number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

bool has_small_factors(int number) {
  while (number > 1 && least_factor(number) <= kMostPeers) number /= least_factor(number);
  return number == 1;
}

}  // namespace

void exchange_messages(MPI_Comm comm, const std::vector<Message>& sends, const std::vector<Message>& receives) {
  std::vector<MPI_Request> requests;
  const auto start_all = [&](const std::vector<Message>& messages, const auto start) {
    for (const auto& [peer, bytes] : messages) {
      for (size_t done = 0; done < bytes.size(); done += kMostMpiCount) {
        const auto count = static_cast<int>(std::min(kMostMpiCount, bytes.size() - done));
        check_mpi(start(&bytes[done], count, MPI_BYTE, peer, /*tag=*/0, comm, &requests.emplace_back()), "an exchange");
      }
    }
  };
  // Post the sends first. A large message starts with a rendezvous handshake. If a receive answered a waiting peer's
  // handshake first, the reply to our own handshake would queue behind the megabytes that the peer then sends.
  start_all(sends, MPI_Isend);
  start_all(receives, MPI_Irecv);
  check_mpi(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE), "an exchange");
}

HalvingSum::HalvingSum(MPI_Comm comm) : comm_(comm) {
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
  is_enabled_ = static_cast<int>(choice() != "mpi" && has_small_factors(size_));
  check_mpi(MPI_Bcast(&is_enabled_, 1, MPI_INT, 0, comm_), "start-up");
}

void HalvingSum::check_choice() {
  if (choice() != "halving" && choice() != "mpi")
    bad_input("LOCKSTEP_ALL_REDUCE is '{}'; use halving or mpi", choice());
}

bool HalvingSum::serves(size_t bytes) const { return is_enabled_ != 0 && bytes >= kLeastBytes; }

void HalvingSum::operator()(std::span<std::byte> values, MPI_Datatype type) {
  for (size_t done = 0; done < values.size(); done += kMostBytes)
    sum(values.subspan(done, std::min(kMostBytes, values.size() - done)), type, 1);
}

void HalvingSum::sum(std::span<std::byte> values, MPI_Datatype type, int stride) {
  if (stride == size_) return;
  int unit = 0;
  MPI_Type_size(type, &unit);
  const int parts = least_factor(size_ / stride);
  const auto part = [&](int number) {
    const auto start = [&](int of) { return values.size() / unit * of / parts * unit; };
    return values.subspan(start(number), start(number + 1) - start(number));
  };
  const int own = rank_ / stride % parts;
  const std::span<std::byte> mine = part(own);
  received_.resize(std::max(received_.size(), (parts - 1) * mine.size()));

  std::vector<Message> theirs;
  std::vector<Message> terms;
  for (int turn = 1; turn < parts; ++turn) {
    const int number = (own + turn) % parts;
    const int peer = rank_ + (number - own) * stride;
    theirs.push_back({peer, part(number)});
    terms.push_back({peer, std::span(received_).subspan((turn - 1) * mine.size(), mine.size())});
  }
  exchange_messages(comm_, theirs, terms);
  for (Message& term : terms) {
    const auto count = static_cast<int>(mine.size() / unit);
    check_mpi(MPI_Reduce_local(term.bytes.data(), mine.data(), count, type, MPI_SUM), "a sum");
    term.bytes = mine;
  }
  sum(mine, type, stride * parts);
  exchange_messages(comm_, terms, theirs);
}

}  // namespace lockstep
