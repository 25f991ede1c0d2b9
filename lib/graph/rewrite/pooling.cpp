#include <ATen/ATen.h>
#include <fmt/format.h>

#include "lib/graph/rewrite/kernels.h"
#include "lib/graph/run/operators.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/pooling.h"
#include "lib/ops/resize.h"

namespace lockstep::graph {
namespace {

/// Returns the constant that the argument gives to both axes.
std::optional<int64_t> for_both_axes(const Argument& argument) {
  const auto values = for_each_axis(argument, 2);
  return values && values->front() == values->back() ? std::optional(values->front()) : std::nullopt;
}

std::optional<ops::PoolingWindow> window_of(const Node& node) {
  const auto size = for_both_axes(node["kernel_size"]);
  const auto stride =
      for_each_axis(node["stride"], 0) && !for_both_axes(node["stride"]) ? size : for_both_axes(node["stride"]);
  const auto padding = for_both_axes(node["padding"]);
  if (!size || !stride || !padding || *stride < 1) return std::nullopt;
  if (node.name == "aten::max_pool2d"
          ? for_both_axes(node["dilation"]) != 1
          : !node["divisor_override"].is_none() || (*padding > 0 && !node["count_include_pad"].is(1)))
    return std::nullopt;
  return ops::PoolingWindow{*size, *stride, *padding};
}

/// Whether the node averages over exactly the axes behind the channels.
bool is_spatial_mean(const Node& node, int64_t rank) {
  if (node.name == fmt::format("aten::adaptive_avg_pool{}d", rank - 2) && node.overload().empty())
    return for_each_axis(node["output_size"], rank - 2) == std::vector<int64_t>(rank - 2, 1);
  if (node.name != "aten::mean" || node.overload() != "dim" || !node["dtype"].is_none()) return false;
  std::vector<int64_t> axes = for_each_axis(node["dim"], rank - 2).value_or(std::vector<int64_t>{0});
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return axes.front() == 2 && axes.back() == rank - 1 && std::ranges::adjacent_find(axes) == axes.end();
}

}  // namespace

Kernel pooling_kernel(const Node& node, const Graph& graph) {
  if (!node.is_one_of({"aten::max_pool2d", "aten::avg_pool2d"}) || !node.overload().empty() ||
      node.input() == kNoValue || graph[node.input()].rank() != 4)
    return nullptr;
  return [op = node.op.value(), window = window_of(node), is_average = node.name == "aten::avg_pool2d",
          is_padded = for_both_axes(node["padding"]) != 0,
          rounds_up = !node["ceil_mode"].is(0)](const Stack& arguments, const Pass&) -> c10::IValue {
    const at::Tensor& input = arguments[0].toTensor();
    // On CUDA with channels-last tensors, LibTorch's backward pass ignores the padding and gives wrong gradients.
    if (is_average && is_padded && !input.is_cpu()) {
      Stack planar = arguments;
      planar[0] = input.contiguous();
      return call(op, planar);
    }
    const auto leaves_a_rest = [&](int axis) {
      return (input.size(axis) + 2 * window->padding - window->size) % window->stride != 0;
    };
    if (!window || (rounds_up && (leaves_a_rest(2) || leaves_a_rest(3)))) return call(op, arguments);
    return is_average ? ops::average_pool(input, *window) : ops::max_pool(input, *window);
  };
}

Kernel mean_kernel(const Node& node, const Graph& graph) {
  const int64_t rank = node.input() == kNoValue ? 0 : graph[node.input()].rank();
  if (rank < 3 || !is_spatial_mean(node, rank)) return nullptr;
  return [op = node.op.value(), result_rank = graph[node.result()].rank()](const Stack& arguments,
                                                                           const Pass&) -> c10::IValue {
    const at::Tensor& input = arguments[0].toTensor();
    if (input.stride(1) != 1) return call(op, arguments);
    std::vector<int64_t> sizes = input.sizes().slice(0, 2).vec();
    sizes.resize(result_rank, 1);
    return ops::channel_mean(input).view(sizes);
  };
}

// LibTorch's own has no deterministic backward pass on a GPU.
Kernel upsampling_kernel(const Node& node) {
  if (node.name != "aten::upsample_bilinear2d" || node.overload() != "vec" || !node["align_corners"].is(0))
    return nullptr;
  return [op = node.op.value()](const Stack& arguments, const Pass&) -> c10::IValue {
    const at::Tensor& input = arguments[0].toTensor();
    if (!arguments[1].isNone()) return ops::resize_bilinear(input, arguments[1].toIntVector());
    const std::vector<double> factors = arguments[3].toDoubleVector();
    if (factors.size() != 2 || factors[0] != std::trunc(factors[0]) || factors[1] != std::trunc(factors[1]))
      return call(op, arguments);
    return ops::resize_bilinear(input,
                                {input.size(2) * std::lround(factors[0]), input.size(3) * std::lround(factors[1])});
  };
}

}  // namespace lockstep::graph
