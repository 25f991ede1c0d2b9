#pragma once

// The settings that all families share. settings.cpp describes each one, as `trainer settings` prints it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "lib/comm/device_group.h"
#include "lib/comm/verdict.h"
#include "lib/core/schema.h"

namespace lockstep {

struct DataSettings {
  static constexpr const char* kSynthetic = "synthetic";

  std::string path;
  std::string train_split = "train";
  std::string val_split;
  std::optional<int64_t> fold;
  std::optional<int64_t> workers;
  std::string stage_to;
  std::map<std::string, std::string> staged;  ///< Not a setting: the local copy of each split that was staged.

  /// Raw files that are packed automatically on first use.
  struct Source {
    std::string kind;
    std::string train;
    std::string val;
    std::string train_root;
    std::string val_root;
    std::string cache = "data/cache";
  } source;

  /// Validation samples that are held out of the training split when it is opened.
  struct HeldOut {
    double share = 0;
    std::optional<int64_t> folds;
    std::string group_by;
    int64_t seed = 0;
  } held_out;

  int64_t stage_hosts = 32;

  void declare(Schema& schema);
  void check() const;
};

struct TrainSettings {
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  std::optional<int64_t> stop_after_steps;
  std::optional<int64_t> global_batch;
  int64_t micro_batch = 32;
  bool sync_batch_norm = false;
  bool drop_last = false;
  bool replacement = false;
  std::optional<int64_t> steps_per_epoch;
  double clip_norm = 0;
  DeviceRequest where;
  std::string precision = "fp32";
  double loss_scale = 65536;
  bool tf32 = true;
  bool autotune = true;
  bool graph = true;
  std::optional<int64_t> threads;
  bool tuned_kernels = true;
  double bucket_mib = 8;
  int64_t log_every = 20;
  bool reproducible = false;
  double max_minutes = 0;
  double end_margin_seconds = 120;
  double slow_timeout_seconds = 3600;
  std::string on_non_finite = "stop";
  int64_t max_skips_in_a_row = 10;
  int64_t compare_every_steps = 500;
  double ema_decay = 0;
  bool balanced_sampling = false;

  Deadlines deadlines() const { return {where.timeout_seconds, slow_timeout_seconds}; }

  void declare(Schema& schema);
  void check() const;
};

struct ValidateSettings {
  int64_t every_epochs = 1;
  int64_t start_epoch = 1;
  std::optional<int64_t> batch;
  std::string best_by;
  std::optional<int64_t> patience;
  std::optional<double> target;

  void declare(Schema& schema);
};

struct CheckpointSettings {
  int64_t every_steps = 0;
  double every_minutes = 15;
  int64_t keep = 2;
  int64_t archive_every_epochs = 0;
  std::string resume_from;
  int64_t first_epoch = 0;

  void declare(Schema& schema);
};

}  // namespace lockstep
