#pragma once

#include "lib/predict/output_folder.h"
#include "lib/predict/predict.h"

namespace lockstep::predict {

/// Batches are cut from the whole list of items, so their results depend neither on the ranks nor on interruptions.
struct ItemBatch {
  int64_t number = 0;
  std::vector<Item> items;
};

/// What one rank has to tell at the end.
struct RankOutcome {
  std::map<int64_t, std::vector<std::string>> lines;  ///< Those that are not logged yet, by batch.
  std::map<std::string, std::string> faults;          ///< Of the skipped items, by key.
  int64_t items_left = 0;                             ///< It is above 0 if a signal has stopped the rank.
};

/// Predicts this rank's batches without communicating. `show` gets the fraction of them that is done. With `log`, the
/// lines are logged at once.
RankOutcome predict_batches(const Request& request, std::span<const ItemBatch> batches, JournalWriter journal,
                            int loader_threads, const std::function<void(double)>& show, Log* log);

}  // namespace lockstep::predict
