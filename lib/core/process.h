#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

std::optional<std::string> environment_variable(const char* name);
std::string host_name();

/// Since the kernel started this process, so with the time that it took to load.
double process_age_seconds();

/// The most that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace lockstep
