#include <ATen/ATen.h>

#include "lib/graph/rewrite/attention.h"
#include "lib/graph/rewrite/kernels.h"
#include "lib/graph/run/operators.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/convolution.h"
#include "lib/ops/dense.h"
#include "lib/ops/dot_product_attention.h"
#include "lib/ops/lowered_weights.h"
#include "lib/ops/support/memory_order.h"
#include "lib/ops/support/number_types.h"

namespace lockstep::graph {
namespace {

bool has_rank(const Argument& argument, const Graph& graph, int64_t least, int64_t most = INT64_MAX) {
  if (argument.value == kNoValue) return false;
  const Value& value = graph[argument.value];
  return c10::isFloatingType(value.type) && value.rank() >= least && value.rank() <= most;
}

/// Returns the padding for "valid", or for "same" if it is equal on both sides.
std::optional<std::vector<int64_t>> named_padding(const std::string& name, const Value& weight,
                                                  std::vector<int64_t> dilation) {
  for (size_t axis = 0; axis < dilation.size(); ++axis) {
    const int64_t taps = weight.axes[axis + 2].size;
    if (std::max(taps, dilation[axis]) > INT32_MAX || dilation[axis] < 1) return std::nullopt;
    const int64_t total = name == "same" ? dilation[axis] * (taps - 1) : 0;
    if (total % 2 != 0) return std::nullopt;
    dilation[axis] = total / 2;
  }
  return dilation;
}

/// Applies ops::channel_affine() to a tensor whose channels are its last axis.
at::Tensor affine_of_rows(ops::AffineInputs in) {
  for (at::Tensor* values : {&in.input, &in.residual}) {
    if (values->defined()) *values = values->movedim(-1, 1);
  }
  return ops::channel_affine(in).movedim(1, -1);
}

}  // namespace

FusedKernel convolution_kernel(const Node& node, const Graph& graph) {
  const bool is_transposed =
      node.name.starts_with("aten::conv_transpose") || (node.name == "aten::convolution" && node["transposed"].is(1));
  if (!is_transposed && !node.is_one_of({"aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::convolution"}))
    return nullptr;
  if (!has_rank(node["weight"], graph, 3, 5) || !node["groups"].constant.isInt() || node.find("out") != nullptr)
    return nullptr;
  const Value& weight = graph[node["weight"].value];
  const size_t axes = weight.rank() - 2;
  const auto stride = for_each_axis(node["stride"], axes);
  const auto dilation = for_each_axis(node["dilation"], axes);
  if (!has_rank(node.arguments[0], graph, weight.rank(), weight.rank()) || !stride || !dilation) return nullptr;
  const c10::IValue& given = node["padding"].constant;
  const auto padding =
      given.isString() ? named_padding(given.toStringRef(), weight, *dilation) : for_each_axis(node["padding"], axes);
  const auto output_padding = is_transposed ? for_each_axis(node["output_padding"], axes) : std::vector<int64_t>();
  if (!padding || !output_padding) return nullptr;

  const ops::ConvolutionGeometry geometry{*stride, *padding, *dilation, node["groups"].constant.toInt()};
  return [=, output_padding = *output_padding](const Ending& ending) {
    return [=](const Stack& arguments, const Pass&) {
      const at::Tensor& input = arguments[0].toTensor();
      const at::Tensor& filters = arguments[1].toTensor();
      at::Tensor output = is_transposed ? ops::transposed_convolution(input, filters, geometry, output_padding)
                                        : ops::convolution(input, filters, geometry);
      if (arguments[2].isNone() && !ending.has_residual && ending.activation == ops::Activation::none) return output;
      return ops::channel_affine(
          {output, {}, ops::lowered(tensor_or_none(arguments[2])), ending.residual(arguments), ending.activation});
    };
  };
}

FusedKernel linear_kernel(const Node& node, const Graph& graph) {
  if (node.name != "aten::linear" || !node.overload().empty() || !has_rank(node["input"], graph, 2) ||
      !has_rank(node["weight"], graph, 2, 2) || !(node["bias"].is_none() || has_rank(node["bias"], graph, 1, 1)))
    return nullptr;
  return [](const Ending& ending) {
    return [=](const Stack& arguments, const Pass&) {
      const ops::MemoryOrder order(arguments[0].toTensor(), arguments[0].toTensor().dim() - 1);
      const at::Tensor input = order.apply(arguments[0].toTensor());
      const at::Tensor& weight = arguments[1].toTensor();
      const at::Tensor bias = tensor_or_none(arguments[2]);
      const at::Tensor residual = ending.has_residual ? order.apply(ending.residual(arguments)) : at::Tensor();
      const bool is_plain = !ending.has_residual && ending.activation == ops::Activation::none;
      if (!is_plain && ops::has_tuned_type(input))
        return order.undo(affine_of_rows({ops::linear(input, weight), {}, bias, residual, ending.activation}));
      return order.undo(
          ops::channel_affine_reference({ops::linear(input, weight, bias), {}, {}, residual, ending.activation}));
    };
  };
}

Kernel product_kernel(const Node& node, const Graph& graph) {
  if (node.name == kAttention) {
    return [op = node.op.value()](const Stack& arguments, const Pass&) -> c10::IValue {
      return ops::has_tuned_type(arguments[0].toTensor()) ? attend(arguments) : call(op, arguments);
    };
  }
  if (!node.is_one_of({"aten::matmul", "aten::bmm", "aten::mm"}) || !node.overload().empty() ||
      !has_rank(node.arguments[0], graph, 2))
    return nullptr;
  if (has_rank(node.arguments[1], graph, 2, 2))
    return [](const Stack& arguments, const Pass&) {
      return ops::linear(arguments[0].toTensor(), arguments[1].toTensor().t());
    };
  const int64_t rank = graph[node.input()].rank();
  if (!has_rank(node.arguments[1], graph, rank, rank)) return nullptr;
  return [](const Stack& arguments, const Pass&) {
    return ops::batched_product(arguments[0].toTensor(), arguments[1].toTensor());
  };
}

Kernel scaling_kernel(size_t factors, const Ending& ending) {
  return [=](const Stack& arguments, const Pass&) {
    const at::Tensor& input = arguments[0].toTensor();
    at::Tensor scale = arguments[1].toTensor();
    for (size_t i = 2; i <= factors; ++i) scale = scale * arguments[i].toTensor();
    // Under autocast, a learned scale in float32 widens the product, as it does in PyTorch. A mask would have had the
    // input's type there.
    const at::ScalarType type = scale.requires_grad() ? at::result_type(input, scale) : input.scalar_type();
    while (scale.dim() < input.dim()) scale = scale.unsqueeze(0);

    const int64_t axis = input.stride(1) == 1 && input.size(1) > 1 ? 1 : input.dim() - 1;
    const bool is_by_channel = scale.numel() == scale.size(0) * scale.size(axis) && input.stride(axis) == 1;
    if (!is_by_channel || !ops::has_tuned_type(input))
      return ops::channel_affine_reference(
          {input * scale.to(type), {}, {}, ending.residual(arguments), ending.activation});
    const at::Tensor rows = scale.reshape({scale.size(0), -1}).expand({-1, input.size(axis)});
    const ops::AffineInputs in{
        input.to(type), rows.size(0) == 1 ? rows.squeeze(0) : rows, {}, ending.residual(arguments), ending.activation};
    return axis == 1 ? ops::channel_affine(in) : affine_of_rows(in);
  };
}

}  // namespace lockstep::graph
