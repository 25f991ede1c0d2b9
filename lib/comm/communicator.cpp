#include "lib/comm/communicator.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"

namespace lockstep {
namespace {

at::Tensor tensor_over(std::string& bytes) { return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte); }

}  // namespace

std::string Label::text() const { return step ? fmt::format("{} in step {}", phase, *step + 1) : phase; }

Pending Communicator::exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label) {
  if (!sends.empty() || !receives.empty())
    fail("{}: the transport '{}' does not support point-to-point messages", label.text(), name());
  return {};
}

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

std::vector<std::string> gather_bytes_on_root(Communicator& comm, std::string mine, Label label) {
  std::vector<std::string> held{std::move(mine)};
  const int rank = comm.rank();
  for (int distance = 1; distance < comm.size(); distance *= 2) {
    const bool sends = rank % (2 * distance) == distance;
    const bool receives = rank % (2 * distance) == 0 && rank + distance < comm.size();
    const auto pass = [&](const at::Tensor& values) {
      comm.exchange(std::vector<Transfer>(sends ? 1 : 0, {rank - distance, values}),
                    std::vector<Transfer>(receives ? 1 : 0, {rank + distance, values}), label)
          .wait();
    };
    std::string packed;
    if (sends) Json::to_cbor(std::exchange(held, {}), packed);
    const at::Tensor length = at::full({1}, std::ssize(packed), at::kLong);
    pass(length);
    packed.resize(length.item<int64_t>());
    pass(tensor_over(packed));
    if (!receives) continue;
    for (const Json& bytes : Json::from_cbor(packed)) held.push_back(bytes.get<std::string>());
  }
  return held;
}

Json broadcast_json(Communicator& comm, const Json& value, Label label) {
  std::string bytes;
  if (comm.is_root()) Json::to_cbor(value, bytes);
  bytes = broadcast_bytes(comm, std::move(bytes), label);
  return comm.is_root() ? value : Json::from_cbor(bytes);
}

std::vector<Json> gather_json(Communicator& comm, const Json& mine, Label label) {
  std::vector<Json> by_rank;
  by_rank.reserve(comm.size());
  for (const std::string& text : gather_bytes(comm, to_text(mine), label)) by_rank.push_back(parse_json_or_null(text));
  return by_rank;
}

void require_agreement(Communicator& comm, const Json& facts, std::string_view advice) {
  constexpr Label kComparing{"comparing the ranks"};
  const Json of_root = parse_json_or_null(broadcast_bytes(comm, to_text(facts), kComparing));
  for (const auto& [key, value] : facts.items()) {
    const std::string expected = to_text(of_root.value(key, Json()));
    if (to_text(value) == expected) continue;
    bad_input("the ranks differ: {} is {} on rank {}, but {} on rank 0; {}", key, to_text(value), comm.rank(), expected,
              advice);
  }
  barrier(comm, kComparing);
}

}  // namespace lockstep
