#pragma once

#include <optional>

#include "lib/core/json.h"
#include "lib/report/event_writer.h"

namespace lockstep {

/// Records a run's metrics over time, as JSON lines and as TensorBoard events.
class MetricsLog {
 public:
  /// Opens the log to continue after `step`. Lines for later steps, which an interrupted run wrote after its last
  /// checkpoint, are dropped so that each step appears once. With `owes_validation`, the validation of `step` itself
  /// will be repeated, so its line is dropped too.
  MetricsLog(const Path& lines, const Path& tensorboard, int64_t step, bool owes_validation = false);

  /// Appends `line`, which must have "split" and "step". Its floating-point values become the TensorBoard scalars
  /// SPLIT/NAME.
  void add(const Json& line);
  /// Gives TensorBoard the line's lists of metrics by class or by channel, as the scalars SPLIT/NAME/CLASS.
  void add_by_class(const Json& line);

  void sync() { lines_.sync(); }

 private:
  File lines_;
  EventWriter events_;
};

/// For a list by class or by channel, such as "class_iou", returns the key of its names, such as "class_names".
std::optional<std::string> names_of_list(const std::string& key);

/// Formats the floating-point metrics in `scores`, as in "loss 0.3120  top1 0.9050".
std::string format_scores(const Json& scores);

/// Returns a line for each list and string in `scores`. Per-class lists are labelled with the "class_names" of `scores`
/// or `attributes`, if there are any.
std::vector<std::string> format_details(const Json& scores, const Json& attributes);

}  // namespace lockstep
