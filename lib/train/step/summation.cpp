#include "lib/train/step/summation.h"

#include <ATen/ATen.h>

#include "lib/ops/batched_writes.h"
#include "lib/train/step/tree_sum.h"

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

/// Each rank sums the subtrees that lie within its run of micro-batches, in a buffer for each, and TreeSum does the
/// rest.
class FixedTree : public Summation {
 public:
  FixedTree(const at::Tensor& buffer, Communicator& comm) : comm_(comm), levels_{buffer} {}

  void begin(int64_t micro_batches) override {
    if (std::exchange(leaves_, micro_batches) != micro_batches) {
      across_ranks_ = std::make_unique<TreeSum>(leaves_, comm_);
      subtrees_held_ = Subtrees::over(share_of(leaves_, comm_.rank(), comm_.size()), leaves_).spans.size();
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
    std::vector<at::Tensor> subtrees(subtrees_held_);
    for (size_t level = 0; level < subtrees.size(); ++level) subtrees[level] = at_level(level, bucket);
    across_ranks_->launch(bucket, std::move(subtrees), label);
  }

  void finish() override { across_ranks_->finish(); }

 private:
  at::Tensor at_level(size_t level, const at::Tensor& part) {
    while (levels_.size() <= level) levels_.push_back(at::zeros_like(levels_.front()));
    return levels_[level].as_strided(part.sizes(), part.strides(), part.storage_offset());
  }

  Communicator& comm_;
  std::vector<at::Tensor> levels_;  // The sums of `mine_`; the first is the caller's buffer.
  int64_t leaves_ = 0;
  std::unique_ptr<TreeSum> across_ranks_;
  size_t subtrees_held_ = 0;  // After this rank's last micro-batch.
  int64_t leaf_ = 0;
  Subtrees mine_;      // With the leaf that is being added.
  size_t before_ = 0;  // How many there were without it.
};

}  // namespace

std::unique_ptr<Summation> make_summation(SumOrder order, const at::Tensor& buffer, Communicator& comm) {
  if (order == SumOrder::fixed) return std::make_unique<FixedTree>(buffer, comm);
  return std::make_unique<AnyOrder>(comm);
}

}  // namespace lockstep
