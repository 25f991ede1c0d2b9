#include "lib/train/due_tasks.h"

namespace lockstep {

DueTasks find_due_tasks(const RunSettings& settings, const RunPosition& position, bool save_was_requested) {
  const auto is_multiple = [](int64_t count, int64_t interval) { return interval > 0 && count % interval == 0; };
  const int64_t step = position.step;
  const int64_t epoch = divide_up(step, position.steps_per_epoch);
  const bool ends_epoch = is_multiple(step, position.steps_per_epoch);
  const bool ends_run = step >= position.total_steps;
  const bool ends_process = step == position.last_step;

  DueTasks due;
  due.log = ends_run || is_multiple(step, settings.train.log_every);
  due.log_epoch = ends_run || ends_epoch;
  due.validate = ends_run || (ends_epoch && is_multiple(epoch, settings.validate.every_epochs) &&
                              epoch >= settings.validate.start_epoch);
  if (ends_epoch && is_multiple(epoch, settings.checkpoint.archive_every_epochs)) due.archive_epoch = epoch;
  due.save = due.validate || ends_process || save_was_requested || due.archive_epoch ||
             is_multiple(step, settings.checkpoint.every_steps);
  due.share_weights = ends_process || is_multiple(step, settings.train.compare_every_steps);
  due.compare = due.share_weights || due.validate || save_was_requested;
  return due;
}

}  // namespace lockstep
