#pragma once

// Finishes, across the ranks, the one binary tree in which a reproducible run adds its micro-batches.

#include "data_hdf5/batch_plan.h"
#include "lib/comm/communicator.h"

namespace lockstep {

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

/// Neighbouring groups of ranks merge in rounds, until one group has all ranks. Each rank of a group holds one slice of
/// all of the group's subtrees. When two groups merge, the slices halve, and sibling subtrees are added. The rounds
/// then run backwards, and hand the sums round. A rank has a few peers in each of the 2 log2(ranks) rounds. When all
/// counts are powers of two, that is recursive halving and doubling.
class TreeSum {
 public:
  /// The leaves are divided among the ranks by share_of(). `comm` must outlive it.
  TreeSum(int64_t leaves, Communicator& comm);

  /// Starts the sum of one bucket. `subtrees` are this rank's sums of it, from left to right, and get overwritten.
  void launch(const at::Tensor& bucket, std::vector<at::Tensor> subtrees, Label label);
  /// Leaves the sums in all launched buckets.
  void finish();

 private:
  struct Group {
    Span ranks;
    std::vector<Span> subtrees;
  };
  /// This rank is in one of the halves. If there are none, it sits the round out.
  struct Round {
    Span ranks;
    std::vector<Group> halves;
  };
  struct Bucket {
    at::Tensor values;
    Label label;
    std::vector<at::Tensor> slices;  ///< This rank's slice of each of its group's subtrees.
    std::vector<at::Tensor> in_flight;
    Pending pending;
  };

  void scatter(Bucket& bucket, const Round& round);
  void join(Bucket& bucket, const Round& round) const;
  void hand_round(Bucket& bucket, const Round& round);

  int64_t leaves_;
  Communicator& comm_;
  std::vector<Round> rounds_;
  std::vector<Bucket> launched_;
};

}  // namespace lockstep
