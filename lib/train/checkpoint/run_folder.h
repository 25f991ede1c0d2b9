#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "lib/comm/alarm.h"
#include "lib/core/folder_lock.h"
#include "lib/report/log.h"
#include "lib/report/metrics_log.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/settings.h"

namespace lockstep {

/// Where a run keeps what.
struct RunPaths {
  Path folder;

  Path config() const { return folder / "config.yaml"; }
  Path log() const { return folder / "train.log"; }
  Path metrics() const { return folder / "metrics.jsonl"; }
  Path summary() const { return folder / "summary.json"; }
  Path tensorboard() const { return folder / "tensorboard"; }
  Path checkpoints() const { return folder / "checkpoints"; }
  Path latest() const { return checkpoints() / "latest.safetensors"; }
  Path best() const { return checkpoints() / "best.safetensors"; }
  Path claim() const { return folder / ".lock"; }
  Path stop_file() const { return folder / "STOP"; }
};

/// Writes an error to the run's log, and to its summary unless that has one which this does not overrule.
void record_failure(const RunPaths& paths, ExitStatus status, const std::string& message, bool overrules);

/// The files of one run. Rank 0 alone has one. One thread may save() and write_summary() while another adds metrics.
class RunFolder {
 public:
  enum class Holds { nothing, settings, checkpoint, finished_run };

  /// Looks, and claims a run that is there, but changes nothing. Throws an InputError if the folder holds files
  /// that a run would overwrite but did not write, or if another job is using it.
  explicit RunFolder(RunPaths paths);

  Holds holds() const { return holds_; }

  /// Until open(), a failure of the job only gives the claim up.
  void release_on(Alarm& alarm) const;

  /// The numbered checkpoints of one kind, "step" or "epoch", by number.
  std::map<int64_t, Path> numbered(std::string_view kind) const;

  /// Starts writing an attempt that continues from `step`. From now on a failure of the job is recorded here too.
  void open(const std::string& settings, int64_t step, Log& log, Alarm& alarm, bool owes_validation = false);

  /// How this job signs its claim; after open().
  const std::string& holder() const { return access_->claim.holder(); }

  /// Puts `sound` in the place of the latest checkpoint, and keeps that as latest.damaged.
  void fall_back_to(const Path& sound);

  void add_metrics(const Json& line) { metrics_.value().add(line); }
  void write_summary(const Json& summary) const;

  struct Occasion {
    bool is_best = false;
    std::optional<int64_t> archive_epoch;
  };
  /// Writes the file once, and gives it all the names that it has earned.
  void save(const Checkpoint& checkpoint, const Occasion& occasion, int64_t keep);

 private:
  /// Shared with the alarm's witness, which may run on another thread and after this object is gone.
  struct Access {
    explicit Access(const Path& path) : claim(path) { claim.sign(); }
    FolderLock claim;
    std::timed_mutex writing;
  };

  Holds inspect_run() const;
  void prune(int64_t step, int64_t keep) const;

  RunPaths paths_;
  Holds holds_ = Holds::nothing;
  std::shared_ptr<Access> access_;
  std::optional<MetricsLog> metrics_;
};

}  // namespace lockstep
