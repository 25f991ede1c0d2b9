#include "lib/ops/selective_scan.h"

#include "lib/ops/scan/scan_simd.h"
#include "lib/ops/scan/sequences.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using kernels::Scan;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Chooses the segments and parts. Segments cost a second pass, so a CPU's threads first share the samples and the
/// channels, as far as those divide evenly.
Scan divide_work(const ScanInputs& in) {
  Scan scan{sequences_of(in.input, in.order)};
  scan.applies_softplus = in.step_bias.defined();
  if (!in.input.is_cpu()) {
    constexpr int kMostSegments = 1024;
    scan.part_channels = kernels::kGpuScanChannels;
    scan.segments = std::min(scan.blocks(), kMostSegments);
    return scan;
  }
  constexpr int64_t kValuesWorthAThread = 1 << 10;
  constexpr int64_t kLine = 16;
  const int64_t threads = threads_for(in.input.numel(), kValuesWorthAThread);
  const int64_t shares = threads / std::gcd(threads, int64_t{scan.samples});
  const int64_t lines = divide_up(scan.channels, kLine);
  const int64_t parts = std::gcd(shares, lines);
  scan.part_channels = static_cast<int>(lines / parts * kLine);
  scan.segments = std::min(scan.blocks(), static_cast<int>(shares / parts));
  return scan;
}

void solve_on_cpu(const Scan& scan) {
  const int64_t threads = at::get_num_threads();
  const auto for_each_share = [&](void (*pass)(const Scan&, const simd::ScanShare&)) {
    const int parts = scan.parts();
    for_each_in_parallel(int64_t{scan.samples} * scan.segments * parts, threads, [&](int64_t i) {
      const auto segment = static_cast<int>(i / parts);
      pass(scan, {segment / scan.segments, segment % scan.segments, static_cast<int>(i % parts)});
    });
  };
  if (scan.segments > 1) {
    for_each_share(simd::summarise_segment);
    for_each_in_parallel(scan.chains(), threads, [&](int64_t i) { scan.chain(i); });
  }
  for_each_share(simd::scan_segment);
}

/// Runs the pass that `scan` describes, and returns its result. `operands` are the input, the step, the selection and
/// the values by channel.
at::Tensor solve(Scan scan, const variable_list& operands, const at::Tensor& states) {
  const std::array converted{in_float32(operands[0]), in_float32(operands[1]), in_float32(operands[2])};
  at::Tensor result = at::empty_like(converted[0]);
  const at::Tensor carried = at::zeros({scan.samples, scan.segments, kScanStates + 1, scan.channels}, result.options());
  scan.input = floats(converted[0]);
  scan.step = floats(converted[1]);
  scan.selection = floats(converted[2]);
  scan.by_channel = floats(operands[3]);
  scan.carried = floats(carried);
  scan.states = floats(states);
  scan.result = floats(result);
  if (result.is_cpu()) {
    solve_on_cpu(scan);
  } else {
    run_on_gpu(result.device(), scan);
  }
  return result.to(operands[0].scalar_type());
}

struct TunedScan : torch::autograd::Function<TunedScan> {
  static at::Tensor forward(AutogradContext* context, at::TensorList operands, const Scan& scan, bool keeps_states) {
    const at::Tensor states =
        keeps_states ? at::empty({scan.samples, scan.blocks(), kScanStates, scan.channels}, operands[3].options())
                     : at::Tensor();
    variable_list saved = operands.vec();
    saved.push_back(states);
    context->save_for_backward(saved);
    keep_for_backward(*context, std::make_shared<Scan>(scan));
    return solve(scan, saved, states);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    Scan scan = *kept_for_backward<Scan>(*context);
    const at::Tensor gradient = in_float32(grads[0]);
    const at::Tensor of_step = at::empty_like(gradient);
    const at::Tensor of_selection =
        at::empty({scan.parts(), scan.samples, scan.length, int64_t{2} * kScanStates}, gradient.options());
    const at::Tensor of_channels =
        at::zeros({int64_t{scan.samples} * scan.segments, Scan::kRows, scan.channels}, gradient.options());
    scan.grad_output = floats(gradient);
    scan.grad_step = floats(of_step);
    scan.grad_selection = floats(of_selection);
    scan.grad_by_channel = floats(of_channels);
    const at::Tensor of_input = solve(scan, saved, saved[4]);
    return {of_input, of_step, scan.parts() > 1 ? of_selection.sum(0) : of_selection[0], of_channels.sum(0), {}, {}};
  }
};

at::Tensor by_kernel(const ScanInputs& in) {
  const auto row_of = [&](const at::Tensor& values) {
    return values.defined() ? values.unsqueeze(0) : at::zeros({1, in.rates.size(0)}, in.rates.options());
  };
  const std::array operands{in.input, in.step, in.selection,
                            at::cat({in.rates.t(), row_of(in.skip), row_of(in.step_bias)}).contiguous()};
  return TunedScan::apply(at::TensorList(operands), divide_work(in), at::GradMode::is_enabled());
}

bool has_kernel_for(const ScanInputs& in) {
  if (in.rates.scalar_type() != at::kFloat) return false;
  if (!has_gpu_type(in.input)) return has_tuned_type(in.input);
  static const bool is_right = passes_its_trial("the selective scan", [&] {
    const auto with = [](auto scan) {
      return [=](const variable_list& x) { return scan({x[0], x[1], x[2], x[3], x[4], x[5], {.runs = 5}}); };
    };
    return agrees_in_both_passes(
        with(by_kernel), with(selective_scan_reference),
        {trial_values({2, 70, 19}, 1), trial_values({2, 70, 19}, 2), trial_values({2, 70, int64_t{2} * kScanStates}, 3),
         -trial_values({19, kScanStates}, 4).abs(), trial_values({19}, 5), trial_values({19}, 6) - 2},
        in.input.device());
  });
  return is_right;
}

}  // namespace

at::Tensor selective_scan(const ScanInputs& in) {
  const kernels::Sequences shape = sequences_of(in.input, in.order);
  TORCH_CHECK(in.step.sizes() == in.input.sizes() && in.rates.sizes().equals({shape.channels, kScanStates}) &&
                  in.selection.sizes().equals({shape.samples, shape.length, int64_t{2} * kScanStates}),
              "the operands do not fit a scan of ", in.input.sizes());
  return has_kernel_for(in) ? by_kernel(in) : selective_scan_reference(in);
}

at::Tensor selective_scan_reference(const ScanInputs& in) {
  const auto ordered = [&](const at::Tensor& values) { return in_order(values.to(in.rates.scalar_type()), in.order); };
  const at::Tensor input = ordered(in.input);
  const at::Tensor step = in.step_bias.defined() ? at::softplus(ordered(in.step) + in.step_bias) : ordered(in.step);

  // In pieces, so that a pass without gradients never holds the states of all tokens.
  constexpr int64_t kPiece = 256;
  const variable_list steps = step.unsqueeze(3).split(kPiece, 1);
  const variable_list drives = (step * input).unsqueeze(3).split(kPiece, 1);
  const variable_list selections = ordered(in.selection).unsqueeze(2).split(kPiece, 1);
  at::Tensor state = at::zeros({input.size(0), input.size(2), kScanStates}, input.options());
  variable_list outputs;
  for (size_t i = 0; i < steps.size(); ++i) {
    const variable_list b_and_c = selections[i].chunk(2, 3);
    const variable_list decays = (steps[i] * in.rates).exp().unbind(1);
    variable_list states = (drives[i] * b_and_c[0]).unbind(1);
    for (size_t t = 0; t < states.size(); ++t) states[t] = state = at::addcmul(states[t], decays[t], state);
    outputs.push_back((at::stack(states, 1) * b_and_c[1]).sum(3));
  }
  const at::Tensor output = at::cat(outputs, 1);
  return in_stored_order(in.skip.defined() ? output + in.skip * input : output, in.order).to(in.input.scalar_type());
}

}  // namespace lockstep::ops
