#pragma once

#include <cstdint>
#include <string>

#include "lib/core/files.h"

namespace lockstep {

/// Writes scalars for TensorBoard, as Event messages in a TFRecord file. Each start or resume of a run writes a new
/// file.
class EventWriter {
 public:
  /// Opens a new file, which tells TensorBoard to discard the events of earlier files from `first_step` on.
  EventWriter(const Path& folder, int64_t first_step);

  void add_scalar(const std::string& tag, double value, int64_t step);

 private:
  void write_event(int64_t step, const std::string& what);

  File file_;
};

}  // namespace lockstep
