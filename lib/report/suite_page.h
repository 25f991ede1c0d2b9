#pragma once

#include "lib/report/suite_result.h"

namespace lockstep {

/// Returns an acceptance report as one HTML page that is laid out for printing, with lines to sign on.
std::string make_suite_page(const std::vector<SuiteResult>& results);

}  // namespace lockstep
