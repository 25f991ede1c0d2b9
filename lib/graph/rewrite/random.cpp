#include <ATen/ATen.h>

#include <numbers>

#include "lib/graph/rewrite/attention.h"
#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/operators.h"
#include "lib/nn/keyed_random.h"

namespace lockstep::graph {
namespace {

/// The random numbers of one node.
struct Stream {
  at::Tensor uniform(at::IntArrayRef sizes, const Pass& pass, int64_t offset = 0) const {
    const int64_t count = c10::multiply_integers(sizes);
    const int64_t samples = pass.keys.size(0);
    if (batch_axis < 0 || batch_axis >= std::ssize(sizes) || sizes[batch_axis] % samples != 0)
      return nn::keyed_uniform(pass.keys.narrow(0, 0, 1), number + offset, count).view(sizes);
    std::vector<int64_t> batch_first = sizes.vec();
    std::rotate(batch_first.begin(), batch_first.begin() + batch_axis, batch_first.begin() + batch_axis + 1);
    return nn::keyed_uniform(pass.keys, number + offset, count / samples).view(batch_first).movedim(0, batch_axis);
  }

  /// By the method of Box and Muller.
  at::Tensor normal(at::IntArrayRef sizes, const Pass& pass) const {
    return uniform(sizes, pass)
        .neg_()
        .log1p_()
        .mul_(-2)
        .sqrt_()
        .mul_(uniform(sizes, pass, 1).mul_(2 * std::numbers::pi).cos_());
  }

  /// The mask has the shape `sizes`, which broadcasts to the input's.
  at::Tensor dropout(const at::Tensor& input, at::IntArrayRef sizes, double probability, const Pass& pass) const {
    const at::Tensor kept = nn::falls_below(uniform(sizes, pass), 1 - probability);
    const at::Tensor mask = input.sizes() == sizes ? at::empty_like(input).copy_(kept) : kept.to(input.scalar_type());
    return input * (probability < 1 ? mask.div_(1 - probability) : mask);
  }

  static constexpr int64_t kNumbersEach = 2;
  int64_t number;
  int64_t batch_axis;  ///< The axis along which the samples follow each other, or -1.
};

int64_t find_batch_axis(const Graph& graph, const Value& value) {
  const Value::Axis& batch = graph[graph.batch].axes[0];
  const auto follows_batch = [&](const Value::Axis& axis) {
    return batch.formula.empty() ? axis.size % batch.size == 0 : axis.formula.find(batch.formula) != std::string::npos;
  };
  const auto found = std::ranges::find_if(value.axes, follows_batch);
  return found == value.axes.end() ? -1 : found - value.axes.begin();
}

using Draw = std::function<at::Tensor(const Stack&, const Pass&)>;

/// Returns a function for the values of the node's result, or nothing if it is not one of the usual random operators.
Draw draw_for(const Node& node, Stream stream) {
  const auto first = [](const Stack& arguments) { return arguments[0].toTensor(); };
  if (node.is_one_of({"aten::dropout", "aten::dropout_", "aten::feature_dropout", "aten::feature_dropout_"})) {
    const bool by_channel = node.name.starts_with("aten::feature");
    return [=](const Stack& arguments, const Pass& pass) {
      std::vector<int64_t> sizes = first(arguments).sizes().vec();
      if (by_channel && sizes.size() > 2) std::fill(sizes.begin() + 2, sizes.end(), 1);
      return stream.dropout(first(arguments), sizes, arguments[1].toDouble(), pass);
    };
  }
  if (node.is_one_of({"aten::bernoulli", "aten::bernoulli_"}) && node.find("out") == nullptr) {
    const size_t index = node.find("p") != nullptr ? 1 : 0;
    return [=](const Stack& arguments, const Pass& pass) {
      const at::Tensor uniform = stream.uniform(first(arguments).sizes(), pass);
      const c10::IValue& probability = arguments[index];
      return (probability.isTensor() ? uniform.lt(probability.toTensor())
                                     : nn::falls_below(uniform, probability.toDouble()))
          .to(first(arguments).scalar_type());
    };
  }
  if (node.is_one_of({"aten::uniform_", "aten::normal_"})) {
    const bool is_normal = node.name == "aten::normal_";
    return [=](const Stack& arguments, const Pass& pass) {
      const auto [a, b] = std::pair(arguments[1].toDouble(), arguments[2].toDouble());
      const at::IntArrayRef sizes = arguments[0].toTensor().sizes();
      return (is_normal ? stream.normal(sizes, pass).mul_(b) : stream.uniform(sizes, pass).mul_(b - a)).add_(a);
    };
  }
  if (node.is_one_of({"aten::rand", "aten::randn", "aten::rand_like", "aten::randn_like"}) && node.overload().empty()) {
    const bool is_normal = node.name.starts_with("aten::randn");
    return [=](const Stack& arguments, const Pass& pass) {
      const bool is_like = arguments[0].isTensor();
      const std::vector<int64_t> sizes = is_like ? first(arguments).sizes().vec() : arguments[0].toIntVector();
      const at::ScalarType usual = is_like ? first(arguments).scalar_type() : pass.options.dtype().toScalarType();
      const at::ScalarType type = arguments[1].isNone() ? usual : arguments[1].toScalarType();
      return (is_normal ? stream.normal(sizes, pass) : stream.uniform(sizes, pass)).to(type).contiguous();
    };
  }
  if (node.name == kAttention && !node["dropout_p"].is(0)) {
    return [=](const Stack& arguments, const Pass& pass) {
      return attend_with_dropout(arguments, [&](const at::Tensor& weights, double probability) {
        return stream.dropout(weights, weights.sizes(), probability, pass);
      });
    };
  }
  return nullptr;
}

}  // namespace

void key_random_numbers(Graph& graph) {
  int64_t streams = 0;
  for (Node& node : graph.nodes) {
    if (!node.op || node.result() == kNoValue) continue;
    const Draw draw = draw_for(node, {streams * Stream::kNumbersEach, find_batch_axis(graph, graph[node.result()])});
    if (!draw) continue;
    ++streams;
    node.is_tuned = true;
    node.kernel = [draw, op = *node.op, is_in_place = node.name.ends_with('_')](const Stack& arguments,
                                                                                const Pass& pass) -> c10::IValue {
      if (!pass.keys.defined()) return call(op, arguments);
      return is_in_place ? arguments[0].toTensor().copy_(draw(arguments, pass)) : draw(arguments, pass);
    };
  }
}

}  // namespace lockstep::graph
