#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

std::optional<std::string> environment_variable(const char* name);
std::string host_name();

/// Seconds since the kernel started this process, which includes the time to load its libraries.
double process_age_seconds();

/// The peak resident memory of this process.
int64_t peak_memory_bytes();

}  // namespace lockstep
