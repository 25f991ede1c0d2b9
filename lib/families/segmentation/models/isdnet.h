#pragma once

// ISDNet (Guo et al., CVPR 2022), with the state dict keys of its official ResNet-18 configuration.

#include <vector>

#include "lib/families/segmentation/models/segmenter.h"

namespace lockstep::segmentation {

using IsdNet = Segmenter;

std::shared_ptr<IsdNet> make_isdnet(const ModelSettings& settings, int64_t bands);

/// Loads the pretrained files that `settings` name, and returns a line for the log for each. The first convolutions are
/// adapted to the model's own number of bands, so `bands` is not needed.
std::vector<std::string> load_pretrained(IsdNet& model, const ModelSettings& settings, int64_t bands);

}  // namespace lockstep::segmentation
