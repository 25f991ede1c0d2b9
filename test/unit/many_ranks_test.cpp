// What one rank sends in each of Lockstep's own collective patterns, in jobs that are too large to start here.

#include <ATen/ATen.h>

#include <bit>

#include "data_hdf5/batch_plan.h"
#include "lib/comm/halving_plan.h"
#include "lib/comm/verdict.h"
#include "lib/train/step/shared_directions.h"
#include "lib/train/step/tree_sum.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// One rank of a job whose other ranks do not exist.
class CountingCommunicator : public Communicator {
 public:
  CountingCommunicator(int rank, int ranks) : rank_(rank), ranks_(ranks) {}

  int rank() const override { return rank_; }
  int size() const override { return ranks_; }
  std::string name() const override { return "counting"; }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives,
                   Label /*label*/) override {
    for (const auto& [peer, values] : sends) bytes += static_cast<int64_t>(values.nbytes());
    messages += std::ssize(sends);
    received += std::ssize(receives);
    for (const auto& [peer, values] : receives) {
      if (answer) answer(peer, values);
    }
    return {};
  }

  Pending all_reduce(const at::Tensor& /*values*/, Label /*label*/) override { fail("not expected"); }
  Pending broadcast(const at::Tensor& /*values*/, Label /*label*/) override { fail("not expected"); }
  Pending all_gather(const at::Tensor& /*mine*/, const at::Tensor& /*all*/, Label /*label*/) override {
    fail("not expected");
  }

  int64_t messages = 0;
  int64_t bytes = 0;
  int64_t received = 0;
  std::function<void(int, const at::Tensor&)> answer;

 private:
  int rank_;
  int ranks_;
};

constexpr int64_t kElements = 1 << 21;  // A bucket of 8 MiB.
constexpr int64_t kBytes = 4 * kElements;

int64_t rounds_for(int ranks) { return std::bit_width(static_cast<unsigned>(ranks - 1)); }

TEST_CASE("work is divided evenly among few ranks, and one piece for each among many") {
  const std::vector<double> costs{1, 5, 0, 3, 3, 4};
  CHECK(divide_among_ranks(costs, 2) == std::vector{1, 0, 0, 1, 0, 1});
  CHECK(divide_among_ranks(costs, 8192) == std::vector{4, 0, 5, 2, 3, 1});
}

CountingCommunicator count_tree_sum(int rank, int ranks, int64_t micro_batches) {
  CountingCommunicator comm(rank, ranks);
  std::vector<at::Tensor> subtrees(Subtrees::over(share_of(micro_batches, rank, ranks), micro_batches).spans.size());
  for (at::Tensor& subtree : subtrees) subtree = at::zeros({kElements});
  TreeSum sum(micro_batches, comm);
  sum.launch(at::zeros({kElements}), subtrees, {});
  sum.finish();
  return comm;
}

TEST_CASE("the reproducible sum sends one message a round, and as many bytes as a ring") {
  for (const int ranks : {1024, 8192}) {
    for (const int rank : {0, 1, 333, ranks - 1}) {
      const CountingCommunicator comm = count_tree_sum(rank, ranks, int64_t{2} * ranks);
      CHECK(comm.messages == 2 * rounds_for(ranks));
      CHECK(comm.received == comm.messages);
      CHECK(comm.bytes == 2 * (kBytes - kBytes / ranks));
    }
  }
}

TEST_CASE("the reproducible sum stays logarithmic for counts that are no powers of two") {
  for (const int ranks : {1000, 1021, 8191}) {
    for (const int rank : {0, 333, ranks / 2, ranks - 1}) {
      const CountingCommunicator comm = count_tree_sum(rank, ranks, int64_t{3} * ranks);
      INFO("rank ", rank, " of ", ranks);
      CHECK(comm.messages <= 2 * rounds_for(ranks) * rounds_for(ranks));
      CHECK(comm.bytes <= 8 * kBytes);
    }
  }
}

TEST_CASE("halving and doubling has one peer a round, who expects the part that it gets") {
  for (const int ranks : {1024, 8192}) {
    for (const int rank : {0, 333, ranks - 1}) {
      const std::vector<HalvingRound> rounds = plan_halving(rank, ranks, kElements);
      CHECK(std::ssize(rounds) == rounds_for(ranks));
      size_t sent = 0;
      for (size_t i = 0; i < rounds.size(); ++i) {
        REQUIRE(rounds[i].others.size() == 1);
        const HalvingRound::Part& part = rounds[i].others[0];
        const HalvingRound::Part of_peer = plan_halving(part.rank, ranks, kElements)[i].own;
        CHECK(std::pair(part.first, part.count) == std::pair(of_peer.first, of_peer.count));
        sent += part.count + rounds[i].own.count;
      }
      CHECK(sent == 2 * (kElements - kElements / ranks));
    }
  }
  CHECK(suits_halving(2 * 3 * 31));
  CHECK(!suits_halving(2 * 37));
}

TEST_CASE("validation rows and traces go up a tree to rank 0") {
  const auto of = [](int rank) { return fmt::format("{:0100}", rank); };
  for (const int ranks : {1024, 8192}) {
    for (const int rank : {0, 333, ranks / 2}) {
      CountingCommunicator comm(rank, ranks);
      comm.answer = [&](int peer, const at::Tensor& values) {
        std::vector<std::string> subtree(peer - rank);
        for (int i = 0; i < peer - rank; ++i) subtree[i] = of(peer + i);
        std::vector<uint8_t> packed = Json::to_cbor(subtree);
        if (values.scalar_type() == at::kLong) values.fill_(std::ssize(packed));
        if (values.scalar_type() == at::kByte)
          values.copy_(at::from_blob(packed.data(), {std::ssize(packed)}, at::kByte));
      };
      const std::vector<std::string> gathered = gather_bytes_on_root(comm, of(rank), {});
      CHECK(comm.messages == (rank == 0 ? 0 : 2));
      CHECK(comm.received <= 2 * rounds_for(ranks));
      if (rank == 333) CHECK(comm.bytes < 120);
      REQUIRE(std::ssize(gathered) == (rank == 0 ? ranks : 0));
      if (rank == 0) CHECK(gathered[777] == of(777));
    }
  }
}

TEST_CASE("heartbeats go to rank 0, and to a few deputies while it is lost") {
  for (const int ranks : {1024, 8192}) {
    CHECK(std::ssize(heartbeat_peers(0, ranks, false)) == ranks - 1);
    for (const int rank : {1, 333, ranks - 1}) {
      CHECK(heartbeat_peers(rank, ranks, false) == std::vector{0});
      CHECK(std::ssize(heartbeat_peers(rank, ranks, true)) <= rounds_for(ranks) + 2);
    }
  }
  CHECK(heartbeat_peers(3, 12, true) == std::vector{0, 1, 2, 4, 8, 11});
  CHECK(deputies(2) == std::vector{1});
}

}  // namespace
}  // namespace lockstep::test
