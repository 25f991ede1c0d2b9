#pragma once

#include "lib/report/run_record.h"
#include "lib/report/scaling.h"

namespace lockstep {

/// One HTML page that needs no other file and has no scripts. Names are only ever text in it.
std::string make_page(const std::vector<RunRecord>& runs, const std::vector<Scaling>& scalings);

}  // namespace lockstep
