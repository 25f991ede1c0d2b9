#pragma once

#include <cstdint>
#include <string>

#include "lib/core/files.h"

namespace lockstep {

/// Writes scalars for TensorBoard: Event messages in a TFRecord file, a new one for each attempt of a run.
class EventWriter {
 public:
  /// TensorBoard forgets what earlier files hold from `first_step` on.
  EventWriter(const Path& folder, int64_t first_step);

  void add_scalar(const std::string& tag, double value, int64_t step);

 private:
  void write_event(int64_t step, const std::string& what);

  File file_;
};

}  // namespace lockstep
