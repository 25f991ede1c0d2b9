#pragma once

#include "lib/families/classification/models/classifier.h"

namespace lockstep::classification {

/// Makes torchvision's Inception-v3, with the same state dict keys.
std::shared_ptr<Classifier> make_inception(const ModelSettings& settings);

}  // namespace lockstep::classification
