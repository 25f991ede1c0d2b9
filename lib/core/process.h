#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

std::optional<std::string> environment_variable(const char* name);
std::string host_name();

/// The most that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace lockstep
