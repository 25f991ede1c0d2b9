#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <functional>

#include "lib/core/error.h"
#include "lib/core/files.h"

namespace lockstep::test {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "lockstep-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// Checks that `action` throws an InputError whose message holds `part`.
inline void check_refused(const std::function<void()>& action, const std::string& part) {
  std::string message = "nothing was thrown";
  try {
    action();
  } catch (const InputError& error) {
    message = error.what();
  }
  CAPTURE(part);
  CHECK_MESSAGE(message.find(part) != std::string::npos, message);
}

}  // namespace lockstep::test
