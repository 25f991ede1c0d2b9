#pragma once

#include <memory>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Sums the values of all micro-batches of all ranks into one flat buffer. Parts (such as one parameter's gradient)
/// and buckets are views of that buffer. A step calls:
///   1. begin();
///   2. for each of this rank's micro-batches, add() once for every part, and then next();
///   3. launch() for each bucket, as soon as it has had its last add(); all ranks launch the same buckets;
///   4. finish(), which waits for the sums.
class Summation {
 public:
  virtual ~Summation() = default;

  /// `micro_batches` is their number on all ranks together. They are divided among the ranks by share_of().
  virtual void begin(int64_t micro_batches) = 0;
  /// An undefined `value` counts as zero. A rank without micro-batches adds one undefined value for every part.
  virtual void add(const at::Tensor& part, const at::Tensor& value) = 0;
  /// On a GPU, add() may put off its work until the next call of any other function. This one does nothing else.
  virtual void flush() {}
  virtual void next() = 0;
  virtual void launch(const at::Tensor& bucket, Label label) = 0;
  virtual void finish() = 0;
};

enum class SumOrder {
  any,    ///< Each rank adds up its own micro-batches, and an all-reduce adds the ranks in any order.
  fixed,  ///< One binary tree over the micro-batches, so that the bits do not depend on the rank count.
};

/// `comm` must outlive the result.
std::unique_ptr<Summation> make_summation(SumOrder order, const at::Tensor& buffer, Communicator& comm);

}  // namespace lockstep
