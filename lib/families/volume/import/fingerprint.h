#pragma once

// Derives a data set's preprocessing plan from a fingerprint of each case: its spacing, size and intensities.

#include <span>

#include "lib/families/volume/scan.h"

namespace lockstep::volume {

/// Reads the whole case, so it also throws the InputError of a faulty case.
Json take_fingerprint(const CaseFiles& files, const Plan& plan);

Plan complete_plan(Plan plan, std::span<const Json> fingerprints);

/// The median shape that the cases have after cropping and resampling.
std::array<double, 3> median_shape(const Plan& plan, std::span<const Json> fingerprints);

}  // namespace lockstep::volume
