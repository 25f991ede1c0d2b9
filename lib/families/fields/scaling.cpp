#include "lib/families/fields/scaling.h"

#include <ATen/ATen.h>

#include "lib/ops/constant.h"

namespace lockstep::fields {

at::Tensor Scaling::by_channel(const std::vector<double>& values, const at::Tensor& like) {
  Shape shape(like.dim() - 1, 1);
  shape[0] = -1;
  return ops::constant(values, like.options()).narrow(0, 0, like.size(1)).view(shape);
}

at::Tensor Scaling::inputs(const at::Tensor& frames, const at::Tensor& coordinates) const {
  const auto normalised = [](const at::Tensor& values, const Statistics& statistics) {
    return (values - by_channel(statistics.mean, values)).div_(by_channel(statistics.deviation, values));
  };
  std::vector<at::Tensor> parts;
  for (int64_t step = 1; step < frames.size(1); ++step) {
    const at::Tensor earlier = last(frames.narrow(1, 0, step));
    parts.push_back(gives_changes_ ? normalised(last(frames.narrow(1, step, 1)) - earlier, plan_.of_targets)
                                   : normalised(earlier, plan_.of_inputs));
  }
  parts.push_back(normalised(frames.select(1, -1), plan_.of_inputs));
  parts.push_back(coordinates.to(frames.scalar_type()));
  return at::cat(parts, 1).nan_to_num_(0);
}

at::Tensor Scaling::targets(const at::Tensor& frames, const at::Tensor& targets) const {
  return ((plan_.is_series() ? targets - last(frames) : targets) - by_channel(plan_.of_targets.mean, targets))
      .div_(unit(targets));
}

at::Tensor Scaling::predict(const Ensemble<Network>& models, const at::Tensor& frames,
                            const at::Tensor& coordinates) const {
  const at::Tensor input = inputs(frames, coordinates);
  at::Tensor sum = at::zeros({}, input.options());
  for (const Network* model : models) sum = sum + model->forward(input, {}).to(input.scalar_type());
  // A NaN would pass for a missing cell, and so vanish from the metrics.
  const at::Tensor output = (sum / std::ssize(models)).nan_to_num_(INFINITY, INFINITY, -INFINITY);
  const at::Tensor values = output * unit(output) + by_channel(plan_.of_targets.mean, output);
  return plan_.is_series() ? values + last(frames) : values;
}

at::Tensor Scaling::advance(const at::Tensor& frames, const at::Tensor& next) {
  const at::Tensor with_constants = at::cat({next, frames.select(1, -1).slice(1, next.size(1))}, 1);
  return at::cat({frames.slice(1, 1), with_constants.unsqueeze(1)}, 1);
}

at::Tensor coordinates_of(const Shape& grid, const Shape& corner, const Shape& size, bool is_wanted) {
  Shape shape = size;
  shape.insert(shape.begin(), is_wanted ? std::ssize(size) : 0);
  at::Tensor coordinates = at::empty(shape, at::kFloat);
  for (int64_t axis = 0; axis < shape[0]; ++axis)
    coordinates[axis].movedim(axis, -1).copy_(
        at::arange(corner[axis], corner[axis] + size[axis], at::kDouble) * 2 / grid[axis] - 1);
  return coordinates;
}

}  // namespace lockstep::fields
