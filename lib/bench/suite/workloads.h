#pragma once

#include <string>
#include <vector>

namespace lockstep::suite {

/// The settings with which the suite trains a family, as KEY=VALUE. A family that is not built in gets its defaults.
/// Changing these makes the figures incomparable with every site's stored baseline.
std::vector<std::string> workload_of(const std::string& family, bool on_gpu);

}  // namespace lockstep::suite
