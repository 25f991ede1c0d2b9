#pragma once

#include <memory>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Sums the values of all micro-batches of all ranks into one flat buffer. A step is begin(); for each of this rank's
/// micro-batches add() once for every part and then next(); launch() for each bucket, as soon as that has had its
/// last add(); and finish(). Parts and buckets are views of the buffer, and all ranks launch the same buckets.
class Summation {
 public:
  virtual ~Summation() = default;

  /// `micro_batches` are those of all ranks, which hold them as share_of() says.
  virtual void begin(int64_t micro_batches) = 0;
  /// An undefined `value` is zero. A rank without micro-batches adds one round of those.
  virtual void add(const at::Tensor& part, const at::Tensor& value) = 0;
  virtual void next() = 0;
  virtual void launch(const at::Tensor& bucket, Label label) = 0;
  virtual void finish() = 0;
};

enum class SumOrder {
  any,    ///< Each rank accumulates, and the transport reduces.
  fixed,  ///< One binary tree over the micro-batches, so that the bits do not depend on the ranks.
};

/// `comm` must outlive it.
std::unique_ptr<Summation> make_summation(SumOrder order, const at::Tensor& buffer, Communicator& comm);

}  // namespace lockstep
