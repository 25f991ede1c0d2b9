#include "lib/train/step/summation.h"

#include <ATen/ATen.h>

#include "data_hdf5/batch_plan.h"
#include "lib/ops/batched_writes.h"

namespace lockstep {
namespace {

// The first value is copied rather than added, which saves clearing the buffer and reading it back.
void assign(const at::Tensor& part, const at::Tensor& value) { value.defined() ? part.copy_(value) : part.zero_(); }

class AnyOrder : public Summation {
 public:
  explicit AnyOrder(Communicator& comm) : comm_(comm) {}

  void begin(int64_t /*micro_batches*/) override { is_first_ = true; }
  void flush() override { writes_.flush(); }

  void add(const at::Tensor& part, const at::Tensor& value) override {
    if (is_first_) {
      writes_.assign(part, value);
    } else if (value.defined()) {
      writes_.add(part, value);
    }
  }

  void next() override {
    flush();
    is_first_ = false;
  }

  void launch(const at::Tensor& bucket, Label label) override {
    flush();
    launched_.push_back(comm_.all_reduce(bucket, label));
  }

  void finish() override {
    flush();
    for (const Pending& pending : std::exchange(launched_, {})) pending.wait();
  }

 private:
  Communicator& comm_;
  ops::BatchedWrites writes_;
  std::vector<Pending> launched_;
  bool is_first_ = true;
};

/// The finished subtrees over a run of leaves, from left to right. A subtree covers an aligned power of two of the
/// leaves, cut off at their end.
class Subtrees {
 public:
  explicit Subtrees(int64_t leaves = 0) : leaves_(leaves) {}

  static Subtrees over(Span run, int64_t leaves) {
    Subtrees subtrees(leaves);
    for (int64_t leaf = run.begin; leaf < run.end; ++leaf) subtrees.push({leaf, leaf + 1});
    return subtrees;
  }

  /// Appends a subtree. If the last subtree is its sibling, the two are joined, and so on up the tree.
  void push(Span right) {
    for (; !spans.empty() && are_siblings(spans.back(), right); spans.pop_back()) right.begin = spans.back().begin;
    spans.push_back(right);
  }

  std::vector<Span> spans;

 private:
  bool are_siblings(Span left, Span right) const {
    return left.begin % (2 * left.size()) == 0 && right.end == std::min(left.end + left.size(), leaves_);
  }

  int64_t leaves_;
};

/// Each rank sums the subtrees that lie within its run, in a buffer for each. Every rank then receives one slice of a
/// bucket from all subtrees, finishes the tree for that slice, and sends the result to all others. With one subtree a
/// rank, as when all counts are powers of two, that moves as many bytes as a ring all-reduce.
class FixedTree : public Summation {
 public:
  FixedTree(const at::Tensor& buffer, Communicator& comm) : comm_(comm), levels_{buffer} {}

  void begin(int64_t micro_batches) override {
    if (std::exchange(leaves_, micro_batches) != micro_batches) {
      by_rank_.clear();
      for (int rank = 0; rank < comm_.size(); ++rank)
        by_rank_.push_back(Subtrees::over(share_of(leaves_, rank, comm_.size()), leaves_));
    }
    mine_ = Subtrees(leaves_);
    leaf_ = share_of(leaves_, comm_.rank(), comm_.size()).begin - 1;
    next();
  }

  void next() override {
    ++leaf_;
    before_ = mine_.spans.size();
    mine_.push({leaf_, leaf_ + 1});
  }

  void add(const at::Tensor& part, const at::Tensor& value) override {
    const size_t after = mine_.spans.size();
    if (after > before_) return assign(at_level(before_, part), value);
    // Adding zero is not skipped, since it turns -0 into 0, as it does where this leaf is another rank's.
    at_level(before_ - 1, part).add_(value.defined() ? value : at::zeros_like(part));
    for (size_t level = before_ - 1; level >= after; --level) at_level(level - 1, part).add_(at_level(level, part));
  }

  void launch(const at::Tensor& bucket, Label label) override {
    if (comm_.size() == 1) return;
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    std::vector<at::Tensor> subtrees;
    const size_t held = by_rank_[comm_.rank()].spans.size();
    for (int peer = 0; peer < comm_.size(); ++peer) {
      const bool is_other = peer != comm_.rank();
      for (size_t level = 0; is_other && level < held; ++level)
        sends.push_back({peer, slice(at_level(level, bucket), peer)});
      for (size_t level = 0; level < by_rank_[peer].spans.size(); ++level) {
        subtrees.push_back(is_other ? at::empty_like(slice(bucket, comm_.rank()))
                                    : slice(at_level(level, bucket), peer));
        if (is_other) receives.push_back({peer, subtrees.back()});
      }
    }
    launched_.push_back({bucket, label, subtrees, comm_.exchange(sends, receives, label)});
  }

  void finish() override {
    std::vector<Pending> handed_round;
    for (const Launched& launched : std::exchange(launched_, {})) {
      launched.arrived.wait();
      const at::Tensor own = slice(launched.bucket, comm_.rank());
      own.copy_(join(launched.subtrees));
      std::vector<Transfer> sends;
      std::vector<Transfer> receives;
      for (int peer = 0; peer < comm_.size(); ++peer) {
        if (peer == comm_.rank()) continue;
        sends.push_back({peer, own});
        receives.push_back({peer, slice(launched.bucket, peer)});
      }
      handed_round.push_back(comm_.exchange(sends, receives, launched.label));
    }
    for (const Pending& pending : handed_round) pending.wait();
  }

 private:
  struct Launched {
    at::Tensor bucket;
    Label label;
    std::vector<at::Tensor> subtrees;  // This rank's slice of each, from left to right.
    Pending arrived;
  };

  at::Tensor at_level(size_t level, const at::Tensor& part) {
    while (levels_.size() <= level) levels_.push_back(at::zeros_like(levels_.front()));
    return levels_[level].as_strided(part.sizes(), part.strides(), part.storage_offset());
  }

  at::Tensor slice(const at::Tensor& bucket, int rank) const {
    const Span span = share_of(bucket.numel(), rank, comm_.size());
    return bucket.narrow(0, span.begin, span.size());
  }

  at::Tensor join(const std::vector<at::Tensor>& values) const {
    Subtrees subtrees(leaves_);
    std::vector<at::Tensor> sums;
    auto value = values.begin();
    for (const Subtrees& of_rank : by_rank_) {
      for (const Span span : of_rank.spans) {
        subtrees.push(span);
        for (sums.push_back(*value++); sums.size() > subtrees.spans.size(); sums.pop_back())
          sums[sums.size() - 2].add_(sums.back());
      }
    }
    return sums.front();
  }

  Communicator& comm_;
  std::vector<at::Tensor> levels_;  // The sums of `mine_`; the first is the caller's buffer.
  int64_t leaves_ = 0;
  std::vector<Subtrees> by_rank_;
  int64_t leaf_ = 0;
  Subtrees mine_;      // With the leaf that is being added.
  size_t before_ = 0;  // How many there were without it.
  std::vector<Launched> launched_;
};

}  // namespace

std::unique_ptr<Summation> make_summation(SumOrder order, const at::Tensor& buffer, Communicator& comm) {
  if (order == SumOrder::fixed) return std::make_unique<FixedTree>(buffer, comm);
  return std::make_unique<AnyOrder>(comm);
}

}  // namespace lockstep
