#pragma once

#include <functional>

#include "lib/comm/world.h"
#include "lib/device/readback.h"
#include "lib/family/model.h"
#include "lib/report/log.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/settings.h"

namespace lockstep {

/// Reports steps whose loss or gradient was not finite, and applies train.on_non_finite. The step itself has already
/// skipped its update on the device, so the host may learn of it a few steps later without stalling a GPU.
class NonFiniteWatch {
 public:
  /// All arguments must outlive the watch.
  NonFiniteWatch(const TrainSettings& settings, const FamilyModel& model, const Reader& data, const BatchPlan& plan,
                 World& world, Log& log);

  /// Starts copying a step's Replica::health() to the host.
  void add_step(int64_t step, const at::Tensor& health) { readback_.send(step, health); }

  /// Checks the steps whose results are due on the host, or with `all` every step so far, and counts skipped steps in
  /// `state`. If the run must stop, it calls `before_failing` and then throws. Collective.
  void check(bool all, RunState& state, const std::function<void()>& before_failing);

 private:
  const TrainSettings& settings_;
  const FamilyModel& model_;
  const Reader& data_;
  const BatchPlan& plan_;
  World& world_;
  Log& log_;
  Readback readback_;
};

}  // namespace lockstep
