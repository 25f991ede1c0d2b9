#pragma once

#include "lib/families/points/models/attention.h"

namespace lockstep::points {

constexpr int64_t kCodeWidth = 512;
/// The centres of the encoder's second level.
constexpr int64_t kFewestPoints = 128;

/// Two layers and a maximum over groups of points.
class SetAbstraction : public nn::Module {
 public:
  struct Cloud {
    at::Tensor places;    ///< [B, N, 3]
    at::Tensor features;  ///< [B, N, C]
  };

  SetAbstraction(int64_t features, int64_t hidden, int64_t outputs);

  /// Over the neighbours of so many centres, or of all points if there are fewer.
  Cloud around_centres(const Cloud& cloud, int64_t centres) const;
  /// Over all points: [B, outputs].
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
