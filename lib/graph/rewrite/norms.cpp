#include <ATen/ATen.h>

#include "lib/graph/rewrite/kernels.h"
#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/operators.h"
#include "lib/ops/row_norm.h"
#include "lib/ops/support/memory_order.h"
#include "lib/ops/support/number_types.h"

namespace lockstep::graph {
namespace {

/// The arguments of batch_norm and instance_norm.
enum Place { kInput, kWeight, kBias, kMean, kVariance, kUsesInput, kMomentum, kEpsilon };

/// A norm may lack its weight or its bias.
at::Tensor or_filled(const c10::IValue& given, int64_t channels, double fill, const Pass& pass) {
  return given.isNone() ? at::full({channels}, fill, pass.options) : given.toTensor();
}

/// The bias follows the weight among the arguments.
ops::BatchNormInputs inputs_of(const Stack& arguments, size_t weight, size_t epsilon, const Ending& ending,
                               const Pass& pass) {
  const at::Tensor& input = arguments[kInput].toTensor();
  const at::Tensor residual = ending.residual(arguments);
  return {input,
          or_filled(arguments[weight], input.size(1), 1, pass),
          or_filled(arguments[weight + 1], input.size(1), 0, pass),
          ending.shares_residual ? ops::for_second_use(residual) : residual,
          ending.activation,
          arguments[epsilon].toDouble()};
}

at::Tensor normalise_batch(nn::BatchNorm* layer, const Ending& ending, const Stack& arguments, const Pass& pass) {
  ops::BatchNormInputs in = inputs_of(arguments, kWeight, kEpsilon, ending, pass);
  if (layer != nullptr && layer->frozen) return ops::batch_norm_inference(in, layer->running_mean, layer->running_var);
  if (layer != nullptr) in.peers = layer->peers;
  const auto [output, statistics] = ops::batch_norm_training(in);
  // The statistics move under torch.no_grad() too.
  const at::AutoGradMode as_in_the_pass(pass.has_gradients);
  if (layer != nullptr) layer->observe(statistics, in.input.size(0));
  for (const int place : {kMean, kVariance}) {
    if (!arguments[place].isNone())
      arguments[place].toTensor().lerp_(statistics[place - kMean], arguments[kMomentum].toDouble());
  }
  return output;
}

/// Finds the buffers of batch norms.
class Buffers {
 public:
  Buffers(Graph& graph, const Tensors& tensors)
      : tensors_(tensors), stored_(graph.find_stored()), uses_(graph.count_uses()) {
    for (const Graph::Stored& update : graph.updates)
      ++uses_[std::ranges::find(graph.stored, update.tensor, &Graph::Stored::tensor)->value];
    for (Node& node : graph.nodes) {
      if (node.name != "aten::add_" || node.result() == kNoValue || uses_[node.result()] > 0) continue;
      const StoredTensor* const counter = only_used_here(node.arguments[0]);
      const c10::IValue& step = node.arguments[1].constant;
      if (counter != nullptr && counter->values.dim() == 0 && counter->values.scalar_type() == at::kLong &&
          step.isTensor() && step.toTensor().item().equal(1) && node["alpha"].is(1))
        counters_[counter->key] = &node;
    }
  }

  const StoredTensor* only_used_here(const Argument& argument) const {
    if (argument.value == kNoValue || uses_[argument.value] != 1) return nullptr;
    const std::optional<size_t> index = stored_[argument.value];
    return index && tensors_[*index].kind == StoredTensor::Kind::buffer ? &tensors_[*index] : nullptr;
  }

  /// The node that adds 1 to the num_batches_tracked beside this running mean, or null.
  Node* take_counter(const std::string& key_of_mean) {
    const auto found = counters_.extract(key_of_mean.substr(0, key_of_mean.rfind('.') + 1) + "num_batches_tracked");
    return found.empty() ? nullptr : found.mapped();
  }

 private:
  const Tensors& tensors_;
  std::vector<std::optional<size_t>> stored_;
  std::vector<int64_t> uses_;
  std::map<std::string, Node*> counters_;
};

/// The kernel of a batch norm before it gets its ending. norm_kernel() finds the layer in it again.
struct TrainingNorm {
  c10::IValue operator()(const Stack& arguments, const Pass& pass) const {
    return normalise_batch(layer.get(), ending, arguments, pass);
  }

  std::shared_ptr<nn::BatchNorm> layer;
  Ending ending;
};

bool has_channels(const Node& node, const Graph& graph) {
  return node.input() != kNoValue && graph[node.input()].rank() >= 2;
}

}  // namespace

std::vector<std::shared_ptr<nn::BatchNorm>> adopt_batch_norms(Graph& graph, const Tensors& tensors) {
  std::vector<std::shared_ptr<nn::BatchNorm>> layers;
  Buffers buffers(graph, tensors);
  for (Node& node : graph.nodes) {
    if (node.name != "aten::batch_norm" || !node["training"].is(1) || !has_channels(node, graph)) continue;
    const auto layer = layers.emplace_back(std::make_shared<nn::BatchNorm>(graph[node.input()].axes[1].size));
    node.kernel = TrainingNorm{layer};
    const StoredTensor* const mean = buffers.only_used_here(node.arguments[kMean]);
    const StoredTensor* const variance = buffers.only_used_here(node.arguments[kVariance]);
    const auto fits = [&](const StoredTensor* buffer) {
      return buffer != nullptr && buffer->values.sizes() == layer->weight.sizes();
    };
    if (!fits(mean) || !fits(variance) || !node["momentum"].constant.isDouble()) continue;
    layer->running_mean = mean->values;
    layer->running_var = variance->values;
    layer->momentum = node["momentum"].constant.toDouble();
    node.arguments[kMean] = node.arguments[kVariance] = {};
    node.must_run = true;
    if (Node* const counter = buffers.take_counter(mean->key)) {
      layer->num_batches_tracked = buffers.only_used_here(counter->arguments[0])->values;
      counter->name.clear();
    }
  }
  graph.drop_cleared_nodes();
  return layers;
}

FusedKernel norm_kernel(const Node& node, const Graph& graph) {
  if (!has_channels(node, graph)) return nullptr;
  const auto fused = [](auto normalise) -> FusedKernel {
    return [=](const Ending& ending) {
      return [=](const Stack& arguments, const Pass& pass) { return normalise(ending, arguments, pass); };
    };
  };
  if (node.name == "aten::batch_norm" && node["training"].is(1)) {
    const auto* const adopted = node.kernel.target<TrainingNorm>();
    return [layer = adopted != nullptr ? adopted->layer : nullptr](const Ending& ending) {
      return TrainingNorm{layer, ending};
    };
  }
  const bool has_statistics = node.find("running_mean") != nullptr && !node["running_mean"].is_none();
  const bool is_frozen = (node.name == "aten::batch_norm" && node["training"].is(0)) ||
                         (node.name == "aten::instance_norm" && node["use_input_stats"].is(0));
  if (is_frozen && has_statistics) {
    return fused([](const Ending& ending, const Stack& arguments, const Pass& pass) {
      return ops::batch_norm_inference(inputs_of(arguments, kWeight, kEpsilon, ending, pass),
                                       arguments[kMean].toTensor(), arguments[kVariance].toTensor());
    });
  }
  if (node.name == "aten::instance_norm" && !has_statistics) {
    return fused([](const Ending& ending, const Stack& arguments, const Pass& pass) {
      return ops::instance_norm(inputs_of(arguments, kWeight, kEpsilon, ending, pass));
    });
  }
  if (node.name != "aten::group_norm") return nullptr;
  return fused([](const Ending& ending, const Stack& arguments, const Pass& pass) {
    return ops::group_norm(inputs_of(arguments, /*weight=*/2, /*epsilon=*/4, ending, pass), arguments[1].toInt());
  });
}

Kernel layer_norm_kernel(const Node& node, const Graph& graph) {
  if (node.name != "aten::layer_norm" || !has_channels(node, graph) || !for_each_axis(node["normalized_shape"], 1))
    return nullptr;
  return [op = node.op.value()](const Stack& arguments, const Pass& pass) -> c10::IValue {
    const at::Tensor& input = arguments[0].toTensor();
    const int64_t channels = input.size(-1);
    const at::Tensor weight = or_filled(arguments[2], channels, 1, pass);
    const at::Tensor bias = or_filled(arguments[3], channels, 0, pass);
    if (!ops::has_tuned_type(input) || weight.numel() != channels || bias.numel() != channels)
      return call(op, arguments);
    const ops::MemoryOrder order(input, input.dim() - 1);
    const at::Tensor ordered = order.apply(input);
    const at::Tensor rows = ops::row_norm({.input = ordered.reshape({-1, channels}),
                                           .weight = weight.contiguous(),
                                           .bias = bias.contiguous(),
                                           .epsilon = arguments[4].toDouble()});
    return order.undo(rows.view(ordered.sizes()));
  };
}

}  // namespace lockstep::graph
