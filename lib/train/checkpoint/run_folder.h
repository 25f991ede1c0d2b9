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

/// The paths of a run's files.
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
  Path unfinished_validation() const { return folder / "validation.partial"; }
  Path claim() const { return folder / ".lock"; }
  Path stop_file() const { return folder / "STOP"; }
};

/// Writes an error to the run's log and summary. An earlier error in the summary is replaced only with `overrules`.
void record_failure(const RunPaths& paths, ExitStatus status, const std::string& message, bool overrules);

/// Writes the files of one run, on rank 0 only. One thread may save() and write_summary() while another adds metrics.
class RunFolder {
 public:
  enum class Holds { nothing, settings, checkpoint, finished_run };

  /// Inspects the folder and locks it if it holds a run, but changes no file of the run. Throws an InputError if
  /// another job is using the folder, or if it holds files that a run would overwrite but that no run wrote.
  explicit RunFolder(RunPaths paths);

  Holds holds() const { return holds_; }

  /// The summary that the folder has now, or an empty object.
  Json summary() const;

  /// Makes a failure of the job before open() release the folder's lock.
  void release_on(Alarm& alarm) const;

  /// The numbered checkpoints of one kind, "step" or "epoch", by number.
  std::map<int64_t, Path> numbered(std::string_view kind) const;

  /// Starts writing, for a run that continues from `step`. From then on, a failure of the job is recorded in the
  /// folder.
  void open(const std::string& settings, int64_t step, Log& log, Alarm& alarm, bool owes_validation = false);

  /// The name with which this job signs the folder's lock. Call it after open().
  const std::string& holder() const { return access_->lock.holder(); }

  /// Replaces the latest checkpoint by the valid file `sound`, and keeps the damaged one as latest.damaged.
  void fall_back_to(const Path& sound);

  /// Makes best.safetensors a link to, or a copy of, another run's file.
  void adopt_best(const Path& file);
  /// Also keeps best.safetensors, if there is one, as best-by-METRIC.safetensors.
  void keep_best_by(const std::string& metric);

  /// Stores the bytes of a validation that is not complete, until a checkpoint that owes no validation is saved.
  void keep_validation(uint64_t identity, const std::string& bytes);
  /// Returns what was stored with this identity, or an empty string.
  std::string kept_validation(uint64_t identity) const;

  void add_metrics(const Json& line) { metrics_.value().add(line); }
  void add_metrics_by_class(const Json& line) { metrics_.value().add_by_class(line); }
  void write_summary(const Json& summary) const;

  /// The names that a checkpoint gets besides latest.safetensors and step-N.safetensors.
  struct Occasion {
    bool is_best = false;
    std::optional<int64_t> archive_epoch;
  };
  /// Writes the file once, links it under each of its names, and deletes all but `keep` of the step-N files.
  void save(const Checkpoint& checkpoint, const Occasion& occasion, int64_t keep);

 private:
  /// Shared with the alarm's witness, which may run on another thread and after this object is gone.
  struct Access {
    explicit Access(const Path& path) : lock(path) { lock.sign(); }
    FolderLock lock;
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
