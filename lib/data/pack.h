#pragma once

#include <string>

#include "lib/comm/world.h"
#include "lib/data/importer.h"

namespace lockstep {

struct PackRequest {
  Path output;
  std::string source;         ///< Identifies the input, so that only the same command resumes a pack.
  int64_t shard_samples = 0;  ///< Samples per shard; 0 chooses the number from the size of the items.
  Review review;
  Path names;  ///< If set, a file of readable class names for the legend.
};

/// Shuffles and packs on all ranks and cores. Keeps the shards of an interrupted attempt, commits the splits only when
/// all are complete, and never changes a finished split. Collective.
void pack(const Splits& splits, const PackRequest& request, World& world, Log& log);

/// Implements ImportRequest::survey. Collective.
std::vector<Json> survey_items(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure, World& world,
                               Log& log);

}  // namespace lockstep
