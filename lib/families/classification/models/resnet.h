#pragma once

#include "lib/families/classification/models/classifier.h"

namespace lockstep::classification {

/// Makes torchvision's ResNet-18 to 152, or resnet_small, whose 3x3 stem without pooling suits images of 28 to
/// 64 pixels. All use torchvision's state dict keys.
std::shared_ptr<Classifier> make_resnet(const ModelSettings& settings);

}  // namespace lockstep::classification
