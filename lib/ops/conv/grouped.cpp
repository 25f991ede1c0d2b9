// A grouped convolution as several plain ones. Narrow groups are joined into bundles that fill a vector, whose weights
// are block-diagonal. Multiplying those zeros takes less time than computing with mostly empty vectors would.

#include <ATen/ATen.h>

#include <cstring>

#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

int64_t groups_in_a_bundle(const ConvolutionProblem& problem) {
  const int64_t widest = std::max(problem.weight[1], problem.weight[0] / problem.geometry.groups);
  return std::clamp<int64_t>(16 / widest, 1, problem.geometry.groups);
}

/// A tensor for the channels of one bundle.
class BundleImages {
 public:
  BundleImages(const at::Tensor& whole, at::IntArrayRef sizes)
      : values(empty_channels_innermost(sizes, whole.options())), whole_(whole) {}

  /// The last bundle may lack some groups, which read as zeros.
  const at::Tensor& gather(int64_t bundle) const {
    if ((bundle + 1) * values.size(1) > whole_.size(1)) values.zero_();
    for_each_pixel(bundle, [](char* own, const char* of_whole, size_t bytes) { std::memcpy(own, of_whole, bytes); });
    return values;
  }

  void scatter(int64_t bundle) const {
    for_each_pixel(bundle, [](const char* own, char* of_whole, size_t bytes) { std::memcpy(of_whole, own, bytes); });
  }

  const at::Tensor values;

 private:
  template <class Copy>
  void for_each_pixel(int64_t bundle, const Copy& copy) const {
    constexpr int64_t kValuesWorthAThread = 1 << 13;
    constexpr int64_t kPixelsAhead = 8;  // The hardware does not prefetch with such a long stride.
    const int64_t own_step = values.size(1) * values.element_size();
    const int64_t whole_step = whole_.size(1) * values.element_size();
    const int64_t bytes = std::min(own_step, whole_step - bundle * own_step);
    char* const own = static_cast<char*>(values.data_ptr());
    char* const whole = static_cast<char*>(whole_.data_ptr()) + bundle * own_step;
    for_each_in_parallel(values.numel() / values.size(1), threads_for(values.numel(), kValuesWorthAThread),
                         [=](int64_t i) {
                           __builtin_prefetch(whole + (i + kPixelsAhead) * whole_step);
                           copy(own + i * own_step, whole + i * whole_step, bytes);
                         });
  }

  const at::Tensor& whole_;
};

class GroupedKernel : public ConvolutionKernel {
 public:
  GroupedKernel(const ConvolutionProblem& problem, std::shared_ptr<ConvolutionKernel> of_bundle)
      : bundle_(bundle_of(problem)),
        kernel_(std::move(of_bundle)),
        groups_each_(groups_in_a_bundle(problem)),
        bundles_(divide_up(problem.geometry.groups, groups_each_)) {}

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    const BundleImages inputs(input, bundle_.input);
    const BundleImages outputs(output, bundle_.output);
    const at::Tensor weights = bundle_weights(weight);
    for (int64_t bundle = 0; bundle < bundles_; ++bundle) {
      kernel_->forward(inputs.gather(bundle), part_of(weights, bundle), outputs.values);
      outputs.scatter(bundle);
    }
  }

  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    const BundleImages of_outputs(grad_output, bundle_.output);
    const BundleImages of_inputs(grad_input, bundle_.input);
    const at::Tensor weights = bundle_weights(weight);
    for (int64_t bundle = 0; bundle < bundles_; ++bundle) {
      kernel_->backward_input(of_outputs.gather(bundle), part_of(weights, bundle), of_inputs.values);
      of_inputs.scatter(bundle);
    }
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    const BundleImages of_outputs(grad_output, bundle_.output);
    const BundleImages inputs(input, bundle_.input);
    const at::Tensor of_weights = groups_each_ == 1 ? grad_weight : empty_weights();
    for (int64_t bundle = 0; bundle < bundles_; ++bundle)
      kernel_->backward_weight(of_outputs.gather(bundle), inputs.gather(bundle), part_of(of_weights, bundle));
    take_diagonal(of_weights, grad_weight);
  }

  void backward(const at::Tensor& grad_output, const at::Tensor& input, const at::Tensor& weight,
                const at::Tensor& grad_input, const at::Tensor& grad_weight) const override {
    const BundleImages of_outputs(grad_output, bundle_.output);
    const BundleImages inputs(input, bundle_.input);
    const BundleImages of_inputs(grad_input, bundle_.input);
    const at::Tensor weights = bundle_weights(weight);
    const at::Tensor of_weights = groups_each_ == 1 ? grad_weight : empty_weights();
    for (int64_t bundle = 0; bundle < bundles_; ++bundle) {
      kernel_->backward(of_outputs.gather(bundle), inputs.gather(bundle), part_of(weights, bundle), of_inputs.values,
                        part_of(of_weights, bundle));
      of_inputs.scatter(bundle);
    }
    take_diagonal(of_weights, grad_weight);
  }

 private:
  /// The weights of all bundles, joined along the outputs.
  at::Tensor empty_weights() const {
    std::vector<int64_t> sizes = bundle_.weight;
    sizes[0] *= bundles_;
    return empty_channels_innermost(sizes, at::kFloat);
  }

  at::Tensor part_of(const at::Tensor& weights, int64_t bundle) const {
    return weights.narrow(0, bundle * bundle_.weight[0], bundle_.weight[0]);
  }

  /// Calls body(index in the weight, index in the bundles' weights, count) for each run of a group's inputs.
  template <class Body>
  void for_each_run_of(const at::Tensor& weight, const Body& body) const {
    const int64_t inputs = weight.size(1);
    const int64_t taps = weight.numel() / weight.size(0) / inputs;
    for (int64_t output = 0; output < weight.size(0); ++output) {
      const int64_t group = output / (bundle_.weight[0] / groups_each_) % groups_each_;
      for (int64_t run = output * taps; run < (output + 1) * taps; ++run)
        body(run * inputs, (run * groups_each_ + group) * inputs, inputs);
    }
  }

  at::Tensor bundle_weights(const at::Tensor& weight) const {
    if (groups_each_ == 1) return weight;
    at::Tensor weights = empty_weights().zero_();
    for_each_run_of(weight, [from = floats(weight), to = floats(weights)](int64_t own, int64_t bundled, int64_t count) {
      std::copy_n(from + own, count, to + bundled);
    });
    return weights;
  }

  void take_diagonal(const at::Tensor& weights, const at::Tensor& weight) const {
    if (groups_each_ == 1) return;
    for_each_run_of(weight, [from = floats(weights), to = floats(weight)](int64_t own, int64_t bundled, int64_t count) {
      std::copy_n(from + bundled, count, to + own);
    });
  }

  ConvolutionProblem bundle_;
  std::shared_ptr<ConvolutionKernel> kernel_;
  int64_t groups_each_;
  int64_t bundles_;
};

}  // namespace

ConvolutionProblem bundle_of(const ConvolutionProblem& problem) {
  ConvolutionProblem bundle = problem;
  const int64_t groups = groups_in_a_bundle(problem);
  bundle.input[1] = bundle.weight[1] = problem.weight[1] * groups;
  bundle.output[1] = bundle.weight[0] = problem.weight[0] / problem.geometry.groups * groups;
  bundle.geometry.groups = 1;
  return bundle;
}

std::shared_ptr<ConvolutionKernel> make_grouped_kernel(const ConvolutionProblem& problem,
                                                       std::shared_ptr<ConvolutionKernel> of_bundle) {
  return of_bundle ? std::make_shared<GroupedKernel>(problem, std::move(of_bundle)) : nullptr;
}

}  // namespace lockstep::ops
