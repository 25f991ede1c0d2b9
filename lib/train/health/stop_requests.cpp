#include "lib/train/health/stop_requests.h"

#include <atomic>

#include "lib/core/process.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/core/worker.h"

namespace lockstep {

/// Only rank 0 looks for the file, which may be on a shared file system. It needs a thread for that, because it may be
/// waiting in a collective while the other ranks go on validating.
class StopRequests::FileWatch {
 public:
  FileWatch(const Path& file, Watchdog* watchdog)
      : is_seen_(is_there(file)), thread_([this, file, watchdog](const std::stop_token& stop) {
          for (; !is_seen_; is_seen_ = is_there(file)) {
            if (!sleep_unless_stopped(stop, std::chrono::seconds(1))) return;
          }
          if (watchdog != nullptr) watchdog->announce_stop();
        }) {}

  bool has_seen_file() const { return is_seen_; }

 private:
  static bool is_there(const Path& file) {
    std::error_code ignored;
    return exists(file, ignored);
  }

  std::atomic<bool> is_seen_;
  std::jthread thread_;
};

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

void StopRequests::look(double next_seconds) {
  if (world_.comm.is_root() && !file_watch_) file_watch_ = std::make_shared<FileWatch>(stop_file_, world_.watchdog);
  if (file_watch_ && file_watch_->has_seen_file()) mine_ = {stop_file_.string() + " is there", true};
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
