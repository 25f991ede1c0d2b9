#pragma once

// The Parametric Surface Constrained Upsampler of Cai, Wu, Wu and Wang (AAAI 2023), with the state dict keys of its
// authors' code.

#include "lib/core/schema.h"
#include "lib/families/points/models/encoder.h"

namespace lockstep::points {

struct ModelSettings {
  std::string arch = "pscu";
  std::string basis = "per_point";
  std::string pretrained;

  void declare(Schema& schema);
};

class Stage;

class Upsampler : public nn::Module {
 public:
  static constexpr int64_t kFactor = 4;

  /// These have the number type of the input, also under autocast.
  struct Outputs {
    at::Tensor moved;    ///< [B, N, 3]
    at::Tensor dense;    ///< [B, kFactor * N, 3]; a point's children follow each other.
    at::Tensor heights;  ///< [B, N + kFactor * N]: the heights of both clouds' points on their patches.
  };

  explicit Upsampler(const ModelSettings& settings);

  /// `places` is [B, N, 3], with N at least kFewestPoints.
  Outputs forward(const at::Tensor& places) const;

  at::TensorOptions options() const { return lift_->parameters().front().options(); }

 private:
  std::shared_ptr<Encoder> encoder_;
  std::shared_ptr<nn::Mlp> lift_;
  std::shared_ptr<Stage> move_;
  std::shared_ptr<Stage> split_;
};

}  // namespace lockstep::points
