#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/core/schema.h"

namespace lockstep {

struct ScheduleSettings {
  std::string name = "constant";
  double warmup_epochs = 0;
  std::optional<int64_t> warmup_steps;
  double warmup_fraction = 0.1;
  double min_lr = 0;
  double power = 0.9;
  std::vector<int64_t> milestones;
  std::optional<int64_t> every_epochs;
  double gamma = 0.1;
  double rise_fraction = 0.3;
  bool cycle_momentum = true;
  std::vector<double> factors;
  std::vector<double> momenta;

  void declare(Schema& schema);
  void check() const;
};

/// The learning rate as a pure function of the step, so a checkpoint need not hold it.
struct Schedule {
  ScheduleSettings settings;
  double peak_rate = 0;
  int64_t steps_per_epoch = 0;
  int64_t total_steps = 0;

  /// The learning rate of the update that follows `step` earlier updates.
  double rate(int64_t step) const;
  /// The steps of the warm-up that schedule.warmup_steps or schedule.warmup_epochs asks for.
  int64_t warmup_steps() const;
  /// The value that replaces SGD's momentum or Adam's first beta, if the schedule cycles it.
  std::optional<double> momentum(int64_t step) const;
};

}  // namespace lockstep
