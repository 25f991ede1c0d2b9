#pragma once

#include <string>

#include "lib/comm/world.h"
#include "lib/data/importer.h"

namespace lockstep {

struct PackRequest {
  Path output;
  std::string source;         ///< Says what is being packed, so that only the same command continues an attempt.
  int64_t shard_samples = 0;  ///< 0 chooses it from the size of the items.
};

/// Shuffles and packs on all ranks and cores. Keeps the shards of an interrupted attempt, commits the splits only
/// when all are whole, and never changes a finished one. Collective.
void pack(const Splits& splits, const PackRequest& request, World& world, Log& log);

/// For ImportRequest::survey.
std::vector<Json> survey_items(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure, World& world,
                               Log& log);

}  // namespace lockstep
