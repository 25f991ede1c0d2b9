// What happens to gradients between the backward pass and the update: the sum over ranks, and the loss scale.

#include <ATen/ATen.h>

#include <bit>
#include <condition_variable>
#include <future>
#include <random>

#include "data_hdf5/batch_plan.h"
#include "lib/train/step/loss_scale.h"
#include "lib/train/step/summation.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// The messages to one rank, by their sender and their number among those of that sender.
class Mailbox {
 public:
  using Address = std::pair<int, int64_t>;

  void put(const Address& address, at::Tensor values) {
    const std::scoped_lock lock(mutex_);
    messages_[address] = std::move(values);
    arrived_.notify_one();
  }

  at::Tensor take(const Address& address) {
    constexpr std::chrono::minutes kPatience{2};  // It only turns a hang into a failure.
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, kPatience, [&] { return messages_.contains(address); }))
      fail("rank {} never sent its message {}", address.first, address.second);
    return messages_.extract(address).mapped();
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::map<Address, at::Tensor> messages_;
};

/// A rank that is a thread. It receives only in wait(), so values that are used without waiting come out wrong.
class ThreadCommunicator : public Communicator {
 public:
  ThreadCommunicator(int rank, std::span<Mailbox> mailboxes) : rank_(rank), mailboxes_(mailboxes) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(mailboxes_.size()); }
  std::string name() const override { return "threads"; }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives,
                   Label /*label*/) override {
    for (const auto& [peer, values] : sends) mailboxes_[peer].put({rank_, sent_[peer]++}, values.clone());
    std::map<Mailbox::Address, at::Tensor> expected;
    for (const auto& [peer, values] : receives) expected[{peer, received_[peer]++}] = values;
    return Pending([this, expected] {
      for (const auto& [address, values] : expected) values.copy_(mailboxes_[rank_].take(address).view_as(values));
    });
  }

  Pending all_reduce(const at::Tensor& values, Label label) override {
    const at::Tensor all = at::empty({size(), values.numel()}, values.options());
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < size(); ++peer) {
      sends.push_back({peer, values});
      receives.push_back({peer, all[peer]});
    }
    return Pending([values, all, arrived = exchange(sends, receives, label)] {
      arrived.wait();
      values.copy_(all.sum(0));
    });
  }

  Pending broadcast(const at::Tensor& /*values*/, Label /*label*/) override { fail("not expected"); }
  Pending all_gather(const at::Tensor& /*mine*/, const at::Tensor& /*all*/, Label /*label*/) override {
    fail("not expected");
  }

 private:
  int rank_;
  std::span<Mailbox> mailboxes_;
  std::map<int, int64_t> sent_;
  std::map<int, int64_t> received_;
};

// The buffer has three parameters' gradients. The first is a bucket of its own, with fewer elements than most jobs
// have ranks, and the other two share a bucket.
constexpr int64_t kElements = 37;
constexpr std::array<Span, 3> kParts{{{0, 2}, {2, 9}, {9, kElements}}};
using Gradient = std::array<double, kElements>;

bool is_missing(int64_t micro_batch, size_t part) { return part == 1 && micro_batch % 3 != 1; }

/// Zero where it is missing. Each part begins with -0, whose sign shows whether a missing gradient was added.
Gradient gradient_of(int64_t micro_batch) {
  std::mt19937_64 random(micro_batch);
  Gradient gradient{};
  for (size_t part = 0; part < kParts.size(); ++part) {
    if (is_missing(micro_batch, part)) continue;
    for (int64_t i = kParts[part].begin; i < kParts[part].end; ++i)
      gradient[i] = i == kParts[part].begin ? -0.0 : std::normal_distribution<double>()(random);
  }
  return gradient;
}

/// The definition of the fixed order: add neighbours in pairs, pass an odd one on, and repeat.
Gradient tree_sum(int64_t micro_batches) {
  std::vector<Gradient> level(micro_batches);
  for (int64_t i = 0; i < micro_batches; ++i) level[i] = gradient_of(i);
  while (level.size() > 1) {
    std::vector<Gradient> sums;
    for (size_t left = 0; left < level.size(); left += 2) {
      Gradient& sum = sums.emplace_back(level[left]);
      if (left + 1 < level.size()) std::ranges::transform(sum, level[left + 1], sum.begin(), std::plus());
    }
    level = sums;
  }
  return level[0];
}

/// One rank's sums, with one Summation for all steps. `steps` has the number of micro-batches of each.
std::vector<Gradient> sum_steps(SumOrder order, const std::vector<int64_t>& steps, Communicator& comm) {
  Gradient sum{};
  const at::Tensor buffer = at::from_blob(sum.data(), {kElements}, at::kDouble);
  const auto summation = make_summation(order, buffer, comm);
  std::vector<Gradient> sums;
  for (const int64_t micro_batches : steps) {
    summation->begin(micro_batches);
    const Span mine = share_of(micro_batches, comm.rank(), comm.size());
    const int64_t last = std::max(mine.begin, mine.end - 1);  // A rank without micro-batches adds one round of zeros.
    for (int64_t micro_batch = mine.begin; micro_batch <= last; ++micro_batch) {
      const at::Tensor gradient = at::tensor(at::ArrayRef<double>(gradient_of(micro_batch)), at::kDouble);
      for (size_t part = 0; part < kParts.size(); ++part) {
        const auto [begin, end] = kParts[part];
        const bool is_absent = mine.size() == 0 || is_missing(micro_batch, part);
        summation->add(buffer.slice(0, begin, end), is_absent ? at::Tensor() : gradient.slice(0, begin, end));
        if (micro_batch == last && part == 0) summation->launch(buffer.slice(0, begin, end), {});
      }
      if (micro_batch < last) summation->next();
    }
    summation->launch(buffer.slice(0, kParts[0].end), {});
    summation->finish();
    sums.push_back(sum);
  }
  return sums;
}

/// By rank, then by step.
std::vector<std::vector<Gradient>> sum_on_ranks(SumOrder order, const std::vector<int64_t>& steps, int ranks) {
  std::vector<Mailbox> mailboxes(ranks);
  std::vector<std::future<std::vector<Gradient>>> running(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    running[rank] = std::async(std::launch::async, [&, rank] {
      ThreadCommunicator comm(rank, mailboxes);
      return sum_steps(order, steps, comm);
    });
  }
  std::vector<std::vector<Gradient>> sums(ranks);
  for (int rank = 0; rank < ranks; ++rank) sums[rank] = running[rank].get();
  return sums;
}

using Bits = std::array<uint64_t, kElements>;

TEST_CASE("the fixed order gives the bits of one tree, on any number of ranks and micro-batches") {
  // The counts rise, fall and repeat, as the short last step of an epoch makes them do.
  const std::vector<int64_t> steps{1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 16, 17, 31, 32, 33, 100, 7, 3, 1};
  bool any_order_differs = false;
  for (const int ranks : {1, 2, 3, 4, 5, 6, 7, 8, 13, 16, 17}) {
    const auto fixed = sum_on_ranks(SumOrder::fixed, steps, ranks);
    const auto any = sum_on_ranks(SumOrder::any, steps, ranks);
    for (size_t step = 0; step < steps.size(); ++step) {
      const Gradient expected = tree_sum(steps[step]);
      for (int rank = 0; rank < ranks; ++rank) {
        INFO(steps[step], " micro-batches, rank ", rank, " of ", ranks);
        CHECK(std::bit_cast<Bits>(fixed[rank][step]) == std::bit_cast<Bits>(expected));
        CHECK(
            std::ranges::equal(any[rank][step], expected, [](double a, double b) { return std::abs(a - b) < 1e-12; }));
        any_order_differs = any_order_differs || any[rank][step] != expected;
      }
    }
  }
  CHECK(any_order_differs);  // Otherwise these gradients could not tell one order from another.
}

TEST_CASE("the loss scale halves at an overflow and doubles after 2,000 steps without one") {
  struct Steps {
    int count;
    float gradient;
  };
  struct Row {
    std::string name;
    std::vector<Steps> history;
    double factor;
    int64_t skipped_steps;
  };
  const std::vector<Row> rows{{"no step", {}, 1024, 0},
                              {"infinity", {{1, INFINITY}}, 512, 1},
                              {"negative infinity", {{1, -INFINITY}}, 512, 1},
                              {"not a number", {{1, NAN}}, 512, 1},
                              {"a large finite gradient", {{1, 1e30F}}, 1024, 0},
                              {"overflows in a row take it below 1", {{12, INFINITY}}, 0.25, 12},
                              {"one step short of doubling", {{1999, 3}}, 1024, 0},
                              {"doubling", {{2000, 3}}, 2048, 0},
                              {"doubling twice", {{4000, 3}}, 4096, 0},
                              {"an overflow restarts the count", {{1999, 3}, {1, NAN}, {1999, 3}}, 512, 1},
                              {"recovery", {{1, NAN}, {2000, 3}}, 1024, 1}};
  for (const Row& row : rows) {
    for (const bool resumes : {false, true}) {
      INFO(row.name, ", resumed before each step: ", resumes);
      LossScale scale(1024, at::kCPU);
      int wrong_steps = 0;
      for (const auto [count, gradient] : row.history) {
        const at::Tensor plain = at::tensor({0.5F, gradient, -2.0F});
        for (int step = 0; step < count; ++step) {
          if (resumes) {
            const NamedTensors saved = std::exchange(scale, LossScale(1, at::kCPU)).state();
            copy_by_key(saved, scale.state(), "the checkpoint");
          }
          const at::Tensor gradients = scale.apply(plain);
          const bool is_scaled = gradients[0].item<double>() == 0.5 * scale.factor();
          const auto skips = scale.remove(gradients).item<float>();
          const bool is_right = std::isfinite(gradient) ? skips == 0 && gradients.equal(plain) : skips == 1;
          if (!is_scaled || !is_right) ++wrong_steps;
        }
      }
      CHECK(wrong_steps == 0);
      CHECK(scale.factor() == row.factor);
      CHECK(scale.skipped_steps() == row.skipped_steps);
    }
  }
}

}  // namespace
}  // namespace lockstep::test
