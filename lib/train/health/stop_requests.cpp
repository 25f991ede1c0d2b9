#include "lib/train/health/stop_requests.h"

#include "lib/core/process.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"

namespace lockstep {

StopRequests::StopRequests(const TrainSettings& settings, Path stop_file, World& world)
    : stop_file_(std::move(stop_file)), world_(world) {
  const double age = process_age_seconds();
  if (settings.max_minutes > 0) {
    deadline_ = 60 * settings.max_minutes - age;
    deadline_reason_ = fmt::format("train.max_minutes={} are up", settings.max_minutes);
  }
  if (const auto end = parse_real(environment_variable("SLURM_JOB_END_TIME").value_or("")); end.value_or(0) > 0) {
    // The margin takes at most a quarter of the job's time, so that a short job still trains.
    const double left = *end - unix_seconds();
    const double deadline = left - std::min(settings.end_margin_seconds, (left + age) / 4);
    if (deadline < deadline_.value_or(INFINITY)) {
      deadline_ = deadline;
      deadline_reason_ = "the job's time is nearly up";
    }
  }
}

void StopRequests::look(bool at_file, double next_seconds) {
  constexpr double kSecondsBetweenLooks = 1;  // The file may be on a shared file system.
  if (at_file && (!since_file_ || since_file_->seconds() > kSecondsBetweenLooks)) {
    since_file_.emplace();
    if (std::error_code ignored; exists(stop_file_, ignored)) mine_ = {stop_file_.string() + " is there", true};
  }
  if (mine_) return;
  if (const auto signal = caught_stop_signal()) {
    mine_ = {fmt::format("rank {} on {} got {}", world_.comm.rank(), host_name(), *signal)};
  } else if (deadline_ && clock_.seconds() + next_seconds > *deadline_) {
    mine_ = {deadline_reason_};
  }
}

bool StopRequests::is_coming(bool heeds_clock) {
  look(/*at_file=*/true, heeds_clock ? 0 : -INFINITY);
  return mine_ || (world_.watchdog != nullptr && world_.watchdog->has_heard_of_signal());
}

StopRequests::Result StopRequests::vote(int64_t step, double next_seconds, bool wants_to_save) {
  const Label label{"the vote on pausing", step};
  look(/*at_file=*/world_.comm.is_root(), next_seconds);
  if (!on_any_rank(world_.comm, mine_ || wants_to_save, label)) return {};
  std::optional<Stop> agreed;
  for (const Json& wish :
       gather_json(world_.comm, mine_ ? Json::array({mine_->reason, mine_->is_by_file}) : Json(), label)) {
    if (!wish.is_null() && (!agreed || wish[1] == true)) agreed = {wish[0], wish[1]};
  }
  return {agreed, /*saves=*/true};
}

}  // namespace lockstep
