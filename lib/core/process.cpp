#include "lib/core/process.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "lib/core/files.h"

namespace lockstep {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

// Not getrusage(), whose figure starts at that of the process that launched us.
int64_t peak_memory_bytes() {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : std::stoll(status.substr(at + kField.size())) * 1024;
}

}  // namespace lockstep
