#pragma once

namespace lockstep::ops {

/// The bfloat16 kernels convert and pack a layer's weights just before they use them, while they are in the cache. As
/// long as an object of this class exists, they keep the packed parameters instead, and use them again in later passes
/// on this thread. No parameter may change before the last of those passes.
class KeepPackedWeights {
 public:
  KeepPackedWeights();
  ~KeepPackedWeights();
  KeepPackedWeights(const KeepPackedWeights&) = delete;
  KeepPackedWeights& operator=(const KeepPackedWeights&) = delete;
};

}  // namespace lockstep::ops
