#include <ATen/ATen.h>

#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "lib/ops/conv/convolution_kernel.h"

namespace lockstep::ops {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

Layout our_layout(const std::vector<int64_t>& sizes) {
  constexpr std::array kChannelsInnermost{Tag::acb, Tag::acdb, Tag::acdeb};
  return {sizes, kFloat, kChannelsInnermost.at(sizes.size() - 3)};
}

/// Memory for oneDNN that comes from LibTorch's allocator, and so from the arena.
struct Buffer {
  explicit Buffer(const Layout& layout)
      : Buffer(layout, at::empty({static_cast<int64_t>(layout.get_size())}, at::kByte)) {}
  Buffer(const Layout& layout, const at::Tensor& tensor) : owner(tensor), memory(layout, engine(), tensor.data_ptr()) {}

  at::Tensor owner;
  dnnl::memory memory;
};

/// One of the three passes, with the reorder between our weights and the blocked layout that it prefers.
class Pass {
 public:
  Pass(const dnnl::primitive_desc& description, const Layout& weights_from, const Layout& weights_to)
      : primitive_(description.get()),
        scratchpad_(description.scratchpad_desc()),
        from_(weights_from),
        to_(weights_to),
        reorder_(dnnl::reorder::primitive_desc(engine(), from_, engine(), to_)) {}

  void run_with_weights(const at::Tensor& weight, std::unordered_map<int, dnnl::memory> arguments) const {
    Buffer ours(from_, weight);
    Buffer blocked(to_);
    dnnl::stream stream(engine());
    reorder_.execute(stream, ours.memory, blocked.memory);
    arguments[DNNL_ARG_WEIGHTS] = blocked.memory;
    run(stream, arguments);
  }

  void run_into_weights(const at::Tensor& grad_weight, std::unordered_map<int, dnnl::memory> arguments) const {
    Buffer blocked(from_);
    Buffer ours(to_, grad_weight);
    dnnl::stream stream(engine());
    arguments[DNNL_ARG_DIFF_WEIGHTS] = blocked.memory;
    run(stream, arguments);
    reorder_.execute(stream, blocked.memory, ours.memory);
    stream.wait();
  }

 private:
  void run(dnnl::stream& stream, std::unordered_map<int, dnnl::memory>& arguments) const {
    const Buffer scratchpad(scratchpad_);
    arguments[DNNL_ARG_SCRATCHPAD] = scratchpad.memory;
    primitive_.execute(stream, arguments);
    stream.wait();
  }

  dnnl::primitive primitive_;
  Layout scratchpad_;
  Layout from_;
  Layout to_;
  dnnl::reorder reorder_;
};

class OneDnnKernel : public ConvolutionKernel {
 public:
  explicit OneDnnKernel(const ConvolutionProblem& problem)
      : input_(our_layout(problem.input)),
        output_(our_layout(problem.output)),
        weight_(our_layout(problem.weight)),
        any_weight_(problem.weight, kFloat, Tag::any),
        stride_(problem.geometry.stride),
        padding_(problem.geometry.padding),
        gaps_(problem.geometry.dilation) {
    for (int64_t& gap : gaps_) --gap;  // oneDNN counts the skipped elements.
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    hint_ = {engine(),    dnnl::prop_kind::forward_training,
             kDirect,     input_,
             any_weight_, output_,
             stride_,     gaps_,
             padding_,    padding_,
             attributes_};
    forward_.emplace(hint_, weight_, hint_.weights_desc());
  }

  void forward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& output) const override {
    forward_->run_with_weights(
        weight, {{DNNL_ARG_SRC, Buffer(input_, input).memory}, {DNNL_ARG_DST, Buffer(output_, output).memory}});
  }

  // The backward passes are compiled on first use: validation needs neither, and the first layer never needs this one.
  void backward_input(const at::Tensor& grad_output, const at::Tensor& weight,
                      const at::Tensor& grad_input) const override {
    std::call_once(backward_input_made_, [&] {
      const dnnl::convolution_backward_data::primitive_desc description(
          engine(), kDirect, input_, any_weight_, output_, stride_, gaps_, padding_, padding_, hint_, attributes_);
      backward_input_.emplace(description, weight_, description.weights_desc());
    });
    backward_input_->run_with_weights(weight, {{DNNL_ARG_DIFF_DST, Buffer(output_, grad_output).memory},
                                               {DNNL_ARG_DIFF_SRC, Buffer(input_, grad_input).memory}});
  }

  void backward_weight(const at::Tensor& grad_output, const at::Tensor& input,
                       const at::Tensor& grad_weight) const override {
    std::call_once(backward_weight_made_, [&] {
      const dnnl::convolution_backward_weights::primitive_desc description(
          engine(), kDirect, input_, any_weight_, output_, stride_, gaps_, padding_, padding_, hint_, attributes_);
      backward_weight_.emplace(description, description.diff_weights_desc(), weight_);
    });
    backward_weight_->run_into_weights(grad_weight, {{DNNL_ARG_DIFF_DST, Buffer(output_, grad_output).memory},
                                                     {DNNL_ARG_SRC, Buffer(input_, input).memory}});
  }

 private:
  Layout input_;
  Layout output_;
  Layout weight_;
  Layout any_weight_;
  dnnl::memory::dims stride_;
  dnnl::memory::dims padding_;
  dnnl::memory::dims gaps_;
  dnnl::primitive_attr attributes_;
  dnnl::convolution_forward::primitive_desc hint_;
  std::optional<Pass> forward_;
  mutable std::once_flag backward_input_made_;
  mutable std::optional<Pass> backward_input_;
  mutable std::once_flag backward_weight_made_;
  mutable std::optional<Pass> backward_weight_;
};

}  // namespace

std::shared_ptr<ConvolutionKernel> make_onednn_kernel(const ConvolutionProblem& problem) {
  // oneDNN 3.13 crashes in the weight's gradient of a strided 1x1 over few channels on three or more threads.
  if (all_are(at::IntArrayRef(problem.weight).slice(2), 1) && !all_are(problem.geometry.stride, 1)) return nullptr;
  return std::make_shared<OneDnnKernel>(problem);
}

}  // namespace lockstep::ops
