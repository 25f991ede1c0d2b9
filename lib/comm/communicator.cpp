#include "lib/comm/communicator.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

namespace lockstep {
namespace {

at::Tensor tensor_over(std::string& bytes) { return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte); }

}  // namespace

std::string Label::text() const { return step ? fmt::format("{} in step {}", phase, *step + 1) : phase; }

void barrier(Communicator& comm, Label label) { on_any_rank(comm, false, label); }

bool on_any_rank(Communicator& comm, bool holds, Label label) {
  const at::Tensor ranks = at::full({1}, holds, at::kLong);
  comm.all_reduce(ranks, label).wait();
  return ranks.item<int64_t>() > 0;
}

std::string broadcast_bytes(Communicator& comm, std::string bytes, Label label) {
  const at::Tensor length = at::full({1}, std::ssize(bytes), at::kLong);
  comm.broadcast(length, label).wait();
  bytes.resize(length.item<int64_t>());
  comm.broadcast(tensor_over(bytes), label).wait();
  return bytes;
}

std::vector<std::string> gather_bytes(Communicator& comm, const std::string& mine, Label label) {
  const at::Tensor lengths = at::empty({comm.size(), 1}, at::kLong);
  comm.all_gather(at::full({1}, std::ssize(mine), at::kLong), lengths, label).wait();
  const auto longest = lengths.max().item<int64_t>();

  std::string padded = mine;
  padded.resize(longest);
  std::string all(longest * comm.size(), '\0');
  comm.all_gather(tensor_over(padded), tensor_over(all), label).wait();

  std::vector<std::string> by_rank(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) {
    by_rank[rank] = all.substr(rank * longest, lengths.const_data_ptr<int64_t>()[rank]);
  }
  return by_rank;
}

}  // namespace lockstep
