#pragma once

#include "lib/families/points/models/attention.h"

namespace lockstep::points {

constexpr int64_t kCodeWidth = 512;
/// The number of centres in the encoder's second level, and so the minimum size of an input cloud.
constexpr int64_t kFewestPoints = 128;

/// Two layers and a maximum over groups of points.
class SetAbstraction : public nn::Module {
 public:
  struct Cloud {
    at::Tensor places;    ///< [B, N, 3]
    at::Tensor features;  ///< [B, N, C]
  };

  SetAbstraction(int64_t features, int64_t hidden, int64_t outputs);

  /// Pools over the neighbours of `centres` sampled points, or of every point if the cloud has fewer.
  Cloud around_centres(const Cloud& cloud, int64_t centres) const;
  /// Pools over all points, and returns [B, outputs].
  at::Tensor over_all(const Cloud& cloud) const;

 private:
  std::shared_ptr<nn::Pointwise> first_;
  std::shared_ptr<nn::Pointwise> second_;
};

class Encoder : public nn::Module {
 public:
  Encoder();
  /// [B, N, 3] -> the global code, [B, kCodeWidth]
  at::Tensor forward(const at::Tensor& places) const;

 private:
  std::shared_ptr<SetAbstraction> fine_;
  std::shared_ptr<Attention> fine_attention_;
  std::shared_ptr<SetAbstraction> coarse_;
  std::shared_ptr<Attention> coarse_attention_;
  std::shared_ptr<SetAbstraction> global_;
};

}  // namespace lockstep::points
