#pragma once

// ISDNet (Guo et al., CVPR 2022), with the keys of its official ResNet-18 configuration.

#include <vector>

#include "lib/families/segmentation/models/segmenter.h"

namespace lockstep::segmentation {

using IsdNet = Segmenter;

std::shared_ptr<IsdNet> make_isdnet(const ModelSettings& settings, int64_t bands);

/// Loads the files that `settings` name, and says of each what matched.
std::vector<std::string> load_pretrained(IsdNet& model, const ModelSettings& settings, int64_t bands);

}  // namespace lockstep::segmentation
