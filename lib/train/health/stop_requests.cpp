#include "lib/train/health/stop_requests.h"

#include "lib/core/process.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/core/worker.h"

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

void StopRequests::watch_file(const std::stop_token& stop) {
  for (std::error_code ignored; !has_seen_file_; has_seen_file_ = exists(stop_file_, ignored)) {
    if (!sleep_unless_stopped(stop, std::chrono::seconds(1))) return;
  }
  if (world_.watchdog != nullptr) world_.watchdog->announce_stop();
}

void StopRequests::look(double next_seconds) {
  if (world_.comm.is_root() && !file_watch_.joinable()) {
    // A file that is there from the start stops the run after its first step, however short that is.
    if (std::error_code ignored; exists(stop_file_, ignored)) has_seen_file_ = true;
    file_watch_ = std::jthread([this](const std::stop_token& stop) { watch_file(stop); });
  }
  if (has_seen_file_) mine_ = {stop_file_.string() + " is there", true};
  if (mine_) return;
  if (const auto signal = caught_stop_signal()) {
    mine_ = {fmt::format("rank {} on {} got {}", world_.comm.rank(), host_name(), *signal)};
  } else if (deadline_ && clock_.seconds() + next_seconds > *deadline_) {
    mine_ = {deadline_reason_};
  }
}

bool StopRequests::is_coming(bool heeds_clock) {
  look(heeds_clock ? 0 : -INFINITY);
  return mine_ || (world_.watchdog != nullptr && world_.watchdog->has_heard_of_signal());
}

StopRequests::Result StopRequests::vote(int64_t step, double next_seconds, bool wants_to_save) {
  const Label label{"the vote on pausing", step};
  look(next_seconds);
  if (!on_any_rank(world_.comm, mine_ || wants_to_save, label)) return {};
  std::optional<Stop> agreed;
  for (const Json& wish :
       gather_json(world_.comm, mine_ ? Json::array({mine_->reason, mine_->is_by_file}) : Json(), label)) {
    if (!wish.is_null() && (!agreed || wish[1] == true)) agreed = {wish[0], wish[1]};
  }
  return {agreed, /*saves=*/true};
}

}  // namespace lockstep
