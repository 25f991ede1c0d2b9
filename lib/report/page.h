#pragma once

#include "lib/report/run_record.h"
#include "lib/report/scaling.h"

namespace lockstep {

/// Returns the report as one self-contained HTML page without scripts. Names are escaped, so they cannot inject markup.
std::string make_page(const std::vector<RunRecord>& runs, const std::vector<Scaling>& scalings);

}  // namespace lockstep
