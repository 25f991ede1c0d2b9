#pragma once

#include "lib/families/forecasting/ragged.h"

namespace lockstep::forecasting {

/// Returns the padder for batches of scenes that have the tables, links and segments of `scene`.
///
/// Tables get rows of zeros. New links join only such rows, and each new segment is one such row, so the padding never
/// reaches a scene. It carries no loss either: each loss is over the scenes' agents, or is weighted by a table.
std::shared_ptr<const Padder> make_padder(const Inputs& scene);

}  // namespace lockstep::forecasting
