#include "lib/ops/norm/gpu_norm.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/norm/gpu_norm_kernels.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using kernels::NormGrid;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

NormGrid grid_of(const at::Tensor& input, int64_t parts) {
  return {number_type(input), static_cast<int>(parts), input.numel() / input.size(1) / parts,
          static_cast<int>(input.size(1))};
}

/// Owns the memory of a kernels::NormScratch.
class Scratch {
 public:
  Scratch(const NormGrid& grid, at::Device device)
      : partial_sums_(at::empty({grid.partial_sums()}, at::dtype(at::kFloat).device(device))) {}

  kernels::NormScratch addresses() const {
    // All norms run on one stream, so they can share the counters. Never destroyed, because CUDA may be shut down
    // before static destructors run.
    static const auto* const counters =
        new at::Tensor(at::zeros({NormGrid::kMostBlocks}, partial_sums_.options().dtype(at::kInt)));
    return {floats(partial_sums_), address_of<unsigned>(*counters)};
  }

 private:
  at::Tensor partial_sums_;
};

/// Everything about a norm that has no gradient.
struct Setup {
  NormGrid grid;
  float slope;
  double epsilon;
  std::shared_ptr<const NormPeers> peers;
  at::Tensor sums;
  at::Tensor moments;
  bool has_residual;
  bool needs_mask;

  bool contributes() const { return !peers || peers->contributes; }
};

/// It has two outputs, which are the same memory. See for_second_use().
struct GpuNorm : torch::autograd::Function<GpuNorm> {
  static variable_list forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                               const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                               const std::shared_ptr<const Setup>& setup) {
    const at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
    const at::Tensor mask =
        setup->needs_mask ? at::empty({setup->grid.mask_bytes()}, input.options().dtype(at::kByte)) : at::Tensor();
    run_on_gpu(input.device(), kernels::GpuNormalise{.grid = setup->grid,
                                                     .input = input.data_ptr(),
                                                     .residual = residual ? residual->data_ptr() : nullptr,
                                                     .weight = floats(weight),
                                                     .bias = floats(bias),
                                                     .sums = address_of<double>(setup->sums),
                                                     .epsilon = setup->epsilon,
                                                     .slope = setup->slope,
                                                     .output = output.data_ptr(),
                                                     .mask = address_of<uint8_t>(mask),
                                                     .moments = floats(setup->moments)});
    context->save_for_backward({input, weight, mask});
    context->set_materialize_grads(false);
    keep_for_backward(*context, setup);
    return {output, output.tensor_data()};
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    std::erase_if(grads, [](const at::Tensor& grad) { return !grad.defined(); });
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const Setup& setup = *kept_for_backward<Setup>(*context);
    const NormGrid& grid = setup.grid;
    const at::Tensor gradient = for_wide_loads(grads.empty() ? at::zeros_like(input) : grads[0]);
    const at::Tensor second_gradient = grads.size() > 1 ? for_wide_loads(grads[1]) : at::Tensor();
    kernels::NormBackward of{
        grid, input.data_ptr(), floats(setup.moments), gradient.data_ptr(), address_of<uint8_t>(saved[2]), setup.slope};

    // The gradient before the activation is stored only if the residual needs it, or if that saves reading two again.
    const bool stores_passed = second_gradient.defined() || (setup.has_residual && of.mask != nullptr);
    const at::Tensor passed = stores_passed ? empty_channels_innermost(input.sizes(), input.options()) : gradient;
    const at::Tensor totals = at::empty({grid.parts, 2, grid.channels}, setup.moments.options());
    const Scratch scratch(grid, input.device());
    run_on_gpu(input.device(),
               kernels::GpuNormGradientSums{of, scratch.addresses(), address_of(second_gradient),
                                            stores_passed ? passed.data_ptr() : nullptr, floats(totals)});
    const at::Tensor global_totals = setup.peers ? totals.clone() : totals;
    if (setup.peers) setup.peers->sum(global_totals[0]);

    of.gradient = passed.data_ptr();
    if (stores_passed) of.mask = nullptr;
    const at::Tensor grad_input = empty_channels_innermost(input.sizes(), input.options());
    // A rank with only a placeholder sample received a zero gradient, which must stay zero.
    const double* const rows = setup.contributes() ? address_of<double>(setup.sums) + totals.numel() : nullptr;
    run_on_gpu(input.device(),
               kernels::GpuNormInputGradient{of, floats(saved[1]), floats(global_totals), rows, grad_input.data_ptr()});
    const at::Tensor of_parameters = grid.parts > 1 ? totals.sum(0) : totals[0];
    return {grad_input, of_parameters[0], of_parameters[1], setup.has_residual ? passed : at::Tensor(), {}};
  }
};

at::Tensor residual_of(const BatchNormInputs& in) {
  return in.residual.defined() ? for_wide_loads(in.residual.to(in.input.scalar_type())) : at::Tensor();
}

/// Both passes of a batch norm with a residual and a ReLU, whose output is used twice.
variable_list run_trial(const variable_list& values, const std::function<at::Tensor(const BatchNormInputs&)>& norm) {
  const at::Tensor output = norm({values[0], values[1], values[2], values[3], Activation::relu});
  variable_list results = torch::autograd::grad({output, for_second_use(output)}, {values.begin(), values.begin() + 4},
                                                {values[4], values[5]});
  results.push_back(output.detach());
  return results;
}

bool kernels_agree(at::Device device, at::ScalarType type, int64_t channels) {
  const at::AutoGradMode with_gradients(true);
  variable_list on_cpu;
  variable_list on_gpu;
  for (int64_t i = 0; i < 6; ++i) {
    const bool is_per_channel = i == 1 || i == 2;
    const at::Tensor values = is_per_channel ? trial_values({channels}, i) : trial_values({2, channels, 13, 11}, i);
    on_gpu.push_back(values.to(is_per_channel ? at::kFloat : type).to(device).requires_grad_(i < 4));
    on_cpu.push_back(values.requires_grad_(i < 4));
  }
  return std::ranges::equal(
      run_trial(on_gpu, [](const BatchNormInputs& in) { return normalise_on_gpu(in, /*parts=*/1).output; }),
      run_trial(on_cpu, [](const BatchNormInputs& in) { return batch_norm_training_reference(in).output; }),
      [&](const at::Tensor& found, const at::Tensor& exact) {
        return is_within(type == at::kFloat ? 1e-4 : 2e-2, found, exact);
      });
}

}  // namespace

bool has_gpu_norm_for(const BatchNormInputs& in) {
  constexpr int64_t kMostSamples = 65535;  // The limit of a grid's third axis, which instance norm uses.
  const auto is_per_channel = [&](const at::Tensor& values) {
    return values.defined() && values.scalar_type() == at::kFloat && values.device() == in.input.device() &&
           values.is_contiguous() && values.numel() == in.input.size(1);
  };
  const bool fits = is_sloped(in.activation) && has_gpu_type(in.input) && is_per_channel(in.weight) &&
                    is_per_channel(in.bias) && (in.input.dim() == 2 || in.input.size(0) <= kMostSamples) &&
                    (!in.residual.defined() || (has_gpu_type(in.residual) && in.residual.sizes() == in.input.sizes()));
  if (!fits) return false;
  static const bool is_right = passes_its_trial("batch and instance norm", [device = in.input.device()] {
    return kernels_agree(device, at::kFloat, 19) && kernels_agree(device, at::kBFloat16, 72) &&
           kernels_agree(device, at::kHalf, 40);
  });
  return is_right;
}

BatchNormResult normalise_on_gpu(const BatchNormInputs& in, int64_t parts) {
  const at::Tensor input = for_wide_loads(in.input);
  const int64_t channels = input.size(1);
  const auto setup = std::make_shared<const Setup>(
      Setup{grid_of(input, parts), slope_of(in.activation), in.epsilon, in.peers,
            at::empty({2 * parts * channels + 1}, input.options().dtype(at::kDouble)),
            at::empty({parts, 3, channels}, input.options().dtype(at::kFloat)), in.residual.defined(),
            in.activation != Activation::none && at::GradMode::is_enabled()});
  const Scratch scratch(setup->grid, input.device());
  run_on_gpu(input.device(), kernels::GpuNormSums{setup->grid, scratch.addresses(), input.data_ptr(),
                                                  setup->contributes(), address_of<double>(setup->sums)});
  if (in.peers) in.peers->sum(setup->sums);
  const auto residual = in.residual.defined() ? std::optional(residual_of(in)) : std::nullopt;
  return {GpuNorm::apply(input, in.weight, in.bias, residual, setup)[0], setup->moments[0].narrow(0, 0, 2)};
}

at::Tensor normalise_on_gpu(const BatchNormInputs& in, const at::Tensor& mean, const at::Tensor& variance) {
  const at::Tensor input = for_wide_loads(in.input);
  const at::Tensor residual = residual_of(in);
  const std::array moments{mean.contiguous(), variance.contiguous()};
  at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
  run_on_gpu(input.device(), kernels::GpuNormalise{.grid = grid_of(input, /*parts=*/1),
                                                   .input = input.data_ptr(),
                                                   .residual = address_of(residual),
                                                   .weight = floats(in.weight),
                                                   .bias = floats(in.bias),
                                                   .mean = floats(moments[0]),
                                                   .variance = floats(moments[1]),
                                                   .epsilon = in.epsilon,
                                                   .slope = slope_of(in.activation),
                                                   .output = output.data_ptr()});
  return output;
}

at::Tensor for_second_use(const at::Tensor& values) {
  if (dynamic_cast<const torch::autograd::CppNode<GpuNorm>*>(values.grad_fn().get()) == nullptr) return values;
  at::Tensor second = values.tensor_data();
  torch::autograd::impl::set_gradient_edge(second, {values.grad_fn(), /*input_nr_=*/1});
  return second;
}

}  // namespace lockstep::ops
