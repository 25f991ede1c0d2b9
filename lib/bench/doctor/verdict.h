#pragma once

#include <string>
#include <vector>

#include "lib/core/json.h"

namespace lockstep::doctor {

/// Returns the upper median, so that the slower of two values is the outlier. Returns 0 if there are no values.
double median(std::vector<double> values);

/// Formats a bandwidth, as in "1.25 GB/s".
std::string format_bandwidth(double bytes_per_second);

/// Analyses the doctor's `report`. Adds "typical" (the medians) and "findings" (each with a "kind" and a "message"),
/// and sets "is_outlier" in the entries at fault. `baseline` is an earlier report to compare with, or null.
void judge(Json& report, const Json& baseline);

}  // namespace lockstep::doctor
