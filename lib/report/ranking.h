#pragma once

// Ranks runs by the scores of their best checkpoints. Only runs that were validated on the same data are compared.

#include "lib/report/run_record.h"

namespace lockstep {

/// Runs of the same validation data stay together, the best first. Runs without a best checkpoint come last.
std::vector<RunRecord> in_order_of_rank(const std::vector<RunRecord>& runs);

/// The HTML of a verdict and a table for each validation set.
std::string ranking_tables(const std::vector<RunRecord>& runs);

/// The verdicts as plain sentences, for each validation set with several runs.
std::vector<std::string> ranking_verdicts(const std::vector<RunRecord>& runs);

}  // namespace lockstep
