#pragma once

#include "lib/report/run_record.h"

namespace lockstep {

/// The HTML of where each run's best checkpoint goes wrong: the scores by class, the confusions, and the worst samples
/// with their pictures. Only the first run is unfolded.
std::string run_details(const std::vector<RunRecord>& runs);

}  // namespace lockstep
