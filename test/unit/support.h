#pragma once

#include <doctest/doctest.h>
#include <hwy/targets.h>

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

/// Runs `action` with each form of the SIMD kernels that this machine can run.
inline void for_each_instruction_set(const std::function<void()>& action) {
  const int64_t supported = hwy::SupportedTargets();
  constexpr int64_t kPortable = HWY_EMU128 | HWY_SCALAR;
  for (const int64_t target :
       {int64_t{HWY_AVX3}, int64_t{HWY_AVX2}, HWY_ARCH_X86 ? kPortable : int64_t{HWY_STATIC_TARGET}}) {
    if ((supported & target) == 0) continue;
    CAPTURE(target);
    hwy::SetSupportedTargetsForTest(target | kPortable);
    action();
  }
  hwy::SetSupportedTargetsForTest(0);
}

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
