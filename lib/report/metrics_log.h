#pragma once

#include "lib/core/json.h"
#include "lib/report/event_writer.h"

namespace lockstep {

/// A run's curves, as JSON lines and as TensorBoard events.
class MetricsLog {
 public:
  /// Drops the lines after `step` that an attempt wrote beyond its last checkpoint, so that each step stands once.
  /// With `owes_validation`, the scores of `step` are yet to come too.
  MetricsLog(const Path& lines, const Path& tensorboard, int64_t step, bool owes_validation = false);

  /// `line` has "split" and "step". Its other numbers become the scalars SPLIT/NAME.
  void add(const Json& line);

  void sync() { lines_.sync(); }

 private:
  File lines_;
  EventWriter events_;
};

/// The fractional numbers in `scores`, as "loss 0.3120  top1 0.9050".
std::string format_scores(const Json& scores);

/// A line for each list and text in `scores`. Lists by class take the "class_names" of `attributes`, if it has any.
std::vector<std::string> format_details(const Json& scores, const Json& attributes);

}  // namespace lockstep
