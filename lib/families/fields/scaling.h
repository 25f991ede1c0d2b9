#pragma once

#include "lib/families/fields/models/network.h"
#include "lib/family/family.h"

namespace lockstep::fields {

/// Converts between physical values and those that a model takes and gives. `frames` are the model's inputs in physical
/// units, [N, time steps, channels, grid...], with the oldest step first. Missing cells are NaN.
class Scaling {
 public:
  Scaling(const Plan& plan, const Settings& settings) : plan_(plan), gives_changes_(settings.input_changes) {}

  /// Returns [N, model.channels, grid...], in which missing cells are 0. `coordinates` may have no channels.
  at::Tensor inputs(const at::Tensor& frames, const at::Tensor& coordinates) const;
  /// What a perfect model would give for `targets`, [N, outputs, ...]. Of a series, that is the change in one step.
  at::Tensor targets(const at::Tensor& frames, const at::Tensor& targets) const;
  /// The size of a unit of the model's output, shaped to multiply `like`.
  at::Tensor unit(const at::Tensor& like) const { return by_channel(plan_.of_targets.deviation, like); }

  /// The mean prediction of the models in physical units. It is NaN where the last step of a series is, and infinite
  /// where a model's output is not finite.
  at::Tensor predict(const Ensemble<Network>& models, const at::Tensor& frames, const at::Tensor& coordinates) const;
  /// The predicted channels in the last step of a series.
  at::Tensor last(const at::Tensor& frames) const {
    return frames.select(1, -1).narrow(1, 0, std::ssize(plan_.of_targets.mean));
  }
  /// Moves a series on by one step, to `next`.
  static at::Tensor advance(const at::Tensor& frames, const at::Tensor& next);

 private:
  static at::Tensor by_channel(const std::vector<double>& values, const at::Tensor& like);

  Plan plan_;
  bool gives_changes_;
};

/// Returns [axes, size...] for a box of a grid, or no channels if `is_wanted` is false. A finer grid whose every other
/// cell is on this one gives those cells the same values.
at::Tensor coordinates_of(const Shape& grid, const Shape& corner, const Shape& size, bool is_wanted);

}  // namespace lockstep::fields
