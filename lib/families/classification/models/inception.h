#pragma once

#include "lib/families/classification/models/classifier.h"

namespace lockstep::classification {

/// Inception-v3 as torchvision has it, with its keys.
std::shared_ptr<Classifier> make_inception(const ModelSettings& settings);

}  // namespace lockstep::classification
