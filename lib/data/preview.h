#pragma once

#include "lib/data/review.h"

namespace lockstep {

/// Writes an HTML page with some samples of each of a packed data set's `splits`. They are read from the shards, so the
/// page shows what training will see.
void write_preview(const Path& page, const Path& data, const std::vector<std::string>& splits, const Review& review);

}  // namespace lockstep
