#include "lib/core/outcome.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "lib/core/process.h"

namespace lockstep {

const char* name_of(ExitStatus status) {
  switch (status) {
    case ExitStatus::finished:
      return "finished";
    case ExitStatus::bad_input:
      return "bad_input";
    case ExitStatus::paused:
      return "paused";
    default:
      return "failed";
  }
}

void record_outcome(std::string_view word) {
  const auto path = environment_variable("LOCKSTEP_STATUS_FILE");
  const int file = path ? ::open(path->c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
  if (file < 0) return;
  const std::string line = fmt::format("{}\n", word);
  [[maybe_unused]] const ssize_t written = ::write(file, line.data(), line.size());
  ::close(file);
}

void forget_earlier_outcome() {
  const auto path = environment_variable("LOCKSTEP_STATUS_FILE");
  if (std::error_code ignored;
      path && std::filesystem::is_regular_file(std::filesystem::symlink_status(*path, ignored)))
    std::filesystem::remove(*path, ignored);
}

}  // namespace lockstep
