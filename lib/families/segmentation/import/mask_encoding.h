#pragma once

#include "lib/families/segmentation/import/pairs.h"

namespace lockstep::segmentation {

/// Finds out whether the masks of a data set with two classes are black and white, perhaps with smoothed edges, or are
/// only in the alpha channel. If they are, it changes the table to read them, and logs that. Collective.
void find_mask_encoding(const std::vector<const Pair*>& pairs, const ImportRequest& request, ClassTable& table);

}  // namespace lockstep::segmentation
