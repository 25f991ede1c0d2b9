#pragma once

#include <string>
#include <vector>

#include "lib/core/json.h"

namespace lockstep::doctor {

/// The upper one, so that of two the slower is the outlier. 0 of none.
double median(std::vector<double> values);

/// "1.25 GB/s"
std::string format_bandwidth(double bytes_per_second);

/// Adds "typical", the medians, and "findings", each a "kind" and a "message", to the doctor's `report`, and sets
/// "is_outlier" in the entries at fault. `baseline` is an earlier report, or null.
void judge(Json& report, const Json& baseline);

}  // namespace lockstep::doctor
