#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/schema.h"
#include "lib/nn/layers.h"

namespace lockstep::classification {

struct ModelSettings {
  std::string arch = "resnet18";
  std::optional<int64_t> classes;
  std::optional<int64_t> channels;
  bool zero_init_residual = false;
  double dropout = 0;
  std::vector<int64_t> widths = {16, 32, 64};
  std::vector<int64_t> blocks;
  int64_t stem_stride = 1;

  void declare(Schema& schema);
};

class Classifier : public nn::Module {
 public:
  /// Normalised images [N, channels, H, W] and Batch::keys -> logits [N, classes].
  virtual at::Tensor forward(const at::Tensor& images, const at::Tensor& keys) = 0;
  /// Of the weights, and so of the images.
  virtual at::ScalarType number_type() const = 0;
  virtual at::Device device() const = 0;
};

/// ResNet-18 to 152 as torchvision has them, or resnet_small, whose 3x3 stem without pooling suits images of 28 to
/// 64 pixels. All have torchvision's keys.
std::shared_ptr<Classifier> make_resnet(const ModelSettings& settings);

}  // namespace lockstep::classification
