#pragma once

// The plan of a data set, from what each of its cases is like.

#include <span>

#include "lib/families/volume/scan.h"

namespace lockstep::volume {

/// Reads the case, and so finds its faults.
Json take_fingerprint(const CaseFiles& files, const Plan& plan);

Plan complete_plan(Plan plan, std::span<const Json> fingerprints);

/// Once the cases are prepared.
std::array<double, 3> median_shape(const Plan& plan, std::span<const Json> fingerprints);

}  // namespace lockstep::volume
