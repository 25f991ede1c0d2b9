#include "lib/core/process.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <sstream>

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

double process_age_seconds() {
  constexpr int kFieldsAfterName = 20;  // The last of these fields is the start time, in ticks since boot.
  const std::string status = read_file("/proc/self/stat");
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string start;
  for (int i = 0; i < kFieldsAfterName; ++i) fields >> start;
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const double since_boot = static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
  return std::max(0.0, since_boot - std::stod(start) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

// getrusage() is not used, because its peak starts at the peak of the parent process.
int64_t peak_memory_bytes() {
  constexpr std::string_view kField = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  const size_t at = status.find(kField);
  return at == std::string::npos ? 0 : std::stoll(status.substr(at + kField.size())) * 1024;
}

}  // namespace lockstep
