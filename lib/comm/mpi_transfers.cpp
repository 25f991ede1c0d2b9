#include "lib/comm/mpi_transfers.h"

#include <algorithm>
#include <ranges>

#include "lib/comm/all_reduce_method.h"
#include "lib/comm/halving_plan.h"
#include "lib/comm/polling.h"
#include "lib/core/process.h"

namespace lockstep {

void wait_for_all(std::span<MPI_Request> requests, std::string_view doing) {
  for (int is_done = 0;; polling::pause()) {
    check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &is_done, MPI_STATUSES_IGNORE), doing);
    if (is_done != 0) return;
  }
}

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
  wait_for_all(requests, "an exchange");
}

HalvingSum::HalvingSum(MPI_Comm comm) : comm_(comm) {
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
}

void HalvingSum::check_choice() {
  if (const std::string choice = environment_variable("LOCKSTEP_ALL_REDUCE").value_or("mpi");
      choice != "halving" && choice != "mpi")
    bad_input("LOCKSTEP_ALL_REDUCE is '{}'; use halving or mpi", choice);
}

bool HalvingSum::serves(size_t bytes) const {
  return size_ > 1 && bytes >= kLargeMessageBytes && all_reduce_method() == "halving";
}

void HalvingSum::operator()(std::span<std::byte> values, MPI_Datatype type) {
  constexpr size_t kMostBytes = size_t{256} << 20;  // Summed at a time, which bounds the size of the receive buffer.
  for (size_t done = 0; done < values.size(); done += kMostBytes)
    sum(values.subspan(done, std::min(kMostBytes, values.size() - done)), type);
}

void HalvingSum::sum(std::span<std::byte> values, MPI_Datatype type) {
  int unit = 0;
  MPI_Type_size(type, &unit);
  const auto bytes_of_part = [&](const HalvingRound::Part& part) {
    return values.subspan(part.first * unit, part.count * unit);
  };
  const std::vector<HalvingRound> rounds = plan_halving(rank_, size_, values.size() / unit);
  for (const auto& [own, others] : rounds) {
    const std::span<std::byte> mine = bytes_of_part(own);
    received_.resize(std::max(received_.size(), others.size() * mine.size()));
    std::vector<Message> theirs;
    std::vector<Message> terms;
    for (const HalvingRound::Part& other : others) {
      theirs.push_back({other.rank, bytes_of_part(other)});
      terms.push_back({other.rank, std::span(received_).subspan(terms.size() * mine.size(), mine.size())});
    }
    exchange_messages(comm_, theirs, terms);
    for (const Message& term : terms)
      check_mpi(MPI_Reduce_local(term.bytes.data(), mine.data(), static_cast<int>(own.count), type, MPI_SUM), "a sum");
  }
  for (const auto& [own, others] : std::views::reverse(rounds)) {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (const HalvingRound::Part& other : others) {
      sends.push_back({other.rank, bytes_of_part(own)});
      receives.push_back({other.rank, bytes_of_part(other)});
    }
    exchange_messages(comm_, sends, receives);
  }
}

}  // namespace lockstep
