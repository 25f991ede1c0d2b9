#include <ATen/ATen.h>

#include "lib/graph/rewrite/kernels.h"
#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/operators.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/channel_shuffle.h"
#include "lib/ops/upsampled_loss.h"

namespace lockstep::graph {
namespace {

using ops::Activation;

Activation activation_of(const Node& node) {
  if (!node.op || !node.overload().empty()) return Activation::none;
  if (node.name == "aten::relu") return Activation::relu;
  if (node.name == "aten::leaky_relu" && node["negative_slope"].is(ops::kLeakySlope)) return Activation::leaky_relu;
  if (node.name == "aten::relu6" || (node.name == "aten::hardtanh" && node["min_val"].is(0) && node["max_val"].is(6)))
    return Activation::relu6;
  if (node.name == "aten::silu") return Activation::silu;
  if (node.name == "aten::gelu")
    return node["approximate"].constant == c10::IValue("tanh") ? Activation::gelu_tanh : Activation::gelu;
  return node.name == "aten::hardswish" ? Activation::hard_swish : Activation::none;
}

class Lowering {
 public:
  explicit Lowering(Graph& graph) : graph_(graph), uses_(graph.count_uses()), reader_(graph.values.size(), -1) {
    for (int64_t i = 0; i < std::ssize(graph.nodes); ++i) {
      for_each_value(graph.nodes[i].arguments, [&](ValueId value) { reader_[value] = i; });
      writes_before_.push_back(writes_before_.back() + (written_arguments(graph.nodes[i]).empty() ? 0 : 1));
    }
  }

  void run() {
    for (int64_t i = 0; i < std::ssize(graph_.nodes); ++i) {
      const Node& node = graph_.nodes[i];
      if (!node.name.empty() && node.op && !node.is_tuned && node.result() != kNoValue) lower(i);
    }
    graph_.drop_cleared_nodes();
  }

 private:
  void lower(int64_t index) {
    Node& node = graph_.nodes[index];
    for (const FusedKernel& make :
         {norm_kernel(node, graph_), convolution_kernel(node, graph_), linear_kernel(node, graph_)}) {
      if (!make) continue;
      const Ending ending = absorb_ending(index);
      return tune(index, make(ending));
    }
    if (node.kernel || fuse_scaling(index) || fuse_channel_shuffle(index) || fuse_upsampled_loss(index)) return;
    for (const Kernel& kernel : {layer_norm_kernel(node, graph_), product_kernel(node, graph_),
                                 pooling_kernel(node, graph_), mean_kernel(node, graph_)}) {
      if (kernel) return tune(index, kernel);
    }
    if (const Activation activation = activation_of(node); !ops::is_sloped(activation))
      return tune(index, [=](const Stack& arguments, const Pass&) {
        return ops::activate(arguments[0].toTensor(), activation);
      });
    node.kernel = upsampling_kernel(node);
  }

  void tune(int64_t index, Kernel kernel) {
    graph_.nodes[index].kernel = std::move(kernel);
    graph_.nodes[index].is_tuned = true;
  }

  /// The node that alone reads this node's result, if the two can run as one in the later one's place.
  Node* only_reader(int64_t index) {
    const Node& node = graph_.nodes[index];
    const int64_t later = uses_[node.result()] == 1 ? reader_[node.result()] : -1;
    if (later < 0 || writes_before_[later + 1] != writes_before_[index]) return nullptr;
    Node& reader = graph_.nodes[later];
    const bool fits = !reader.kernel && reader.op && reader.result() != kNoValue &&
                      reader.has_gradient == node.has_gradient && reader.allows_autocast == node.allows_autocast;
    return fits ? &reader : nullptr;
  }

  /// Moves the node into its only reader's place, where it takes over that reader's result.
  void absorb_reader(int64_t& index) {
    Node& node = graph_.nodes[index];
    index = reader_[node.result()];
    Node& reader = graph_.nodes[index];
    node.results = reader.results;
    node.multiply_adds += reader.multiply_adds;
    reader = std::exchange(node, {});
    for_each_value(reader.arguments, [&](ValueId value) { reader_[value] = std::max(reader_[value], index); });
  }

  /// The operand of an element-wise operation besides `value`, if it is a tensor of the same type.
  ValueId other_operand(const Node* node, std::string_view name, ValueId value) const {
    if (node == nullptr || node->name != name || node->overload() != "Tensor") return kNoValue;
    const ValueId other = node->arguments[node->input() == value ? 1 : 0].value;
    return other != kNoValue && graph_[other].is_tensor && graph_[other].type == graph_[value].type ? other : kNoValue;
  }

  Ending absorb_ending(int64_t& index) {
    Ending ending;
    const ValueId sum = graph_.nodes[index].result();
    const Node* const addition = only_reader(index);
    const ValueId residual = other_operand(addition, "aten::add", sum);
    if (residual != kNoValue && (*addition)["alpha"].is(1) && graph_[residual].sizes() == graph_[sum].sizes()) {
      ending = {.has_residual = true, .shares_residual = uses_[residual] > 1};
      graph_.nodes[index].arguments.push_back(Argument::of(residual));
      absorb_reader(index);
    }
    if (const Node* const next = only_reader(index)) ending.activation = activation_of(*next);
    if (ending.activation != Activation::none) absorb_reader(index);
    return ending;
  }

  /// Whether `factor` has one value for each sample, for each channel, or for each channel of each sample.
  bool scales(ValueId factor, ValueId value) const {
    if (factor == kNoValue || graph_[value].rank() < 3 || graph_[factor].rank() > graph_[value].rank()) return false;
    const int64_t missing = graph_[value].rank() - graph_[factor].rank();
    int64_t long_axes = 0;
    for (int64_t axis = 0; axis < graph_[factor].rank(); ++axis) {
      const int64_t size = graph_[factor].axes[axis].size;
      if (size != 1 && size != graph_[value].axes[axis + missing].size) return false;
      long_axes += axis + missing > 0 && size != 1 ? 1 : 0;
    }
    return long_axes <= 1 && c10::isFloatingType(graph_[value].type) &&
           graph_[factor].elements() < graph_[value].elements();
  }

  /// Fuses a layer scale, stochastic depth or the gate of squeeze-and-excitation with what follows.
  bool fuse_scaling(int64_t index) {
    Node& node = graph_.nodes[index];
    if (node.name != "aten::mul" || node.input() == kNoValue) return false;
    const ValueId other = other_operand(&node, "aten::mul", node.input());
    if (other != kNoValue && scales(node.input(), other)) {
      std::swap(node.arguments[0], node.arguments[1]);
    } else if (!scales(other, node.input())) {
      return false;
    }
    while (true) {
      const ValueId product = graph_.nodes[index].result();
      const ValueId factor = other_operand(only_reader(index), "aten::mul", product);
      if (!scales(factor, product)) break;
      graph_.nodes[index].arguments.push_back(Argument::of(factor));
      absorb_reader(index);
    }
    const size_t factors = graph_.nodes[index].arguments.size() - 1;
    const Ending ending = absorb_ending(index);
    tune(index, scaling_kernel(factors, ending));
    return true;
  }

  /// ShuffleNet spells its shuffle as a reshape, a transposition and a reshape, which would leave channels first.
  bool fuse_channel_shuffle(int64_t index) {
    const Node& node = graph_.nodes[index];
    if (node.name != "aten::reshape" || node.input() == kNoValue || graph_[node.input()].rank() < 3) return false;
    const std::vector<int64_t> sizes = graph_[node.input()].sizes();
    const Value& split = graph_[node.result()];
    if (split.rank() != std::ssize(sizes) + 1 || !split.axes[1].formula.empty() || split.axes[0].size != sizes[0] ||
        !std::ranges::equal(std::span(sizes).subspan(2), std::span(split.axes).subspan(3), {}, {}, &Value::Axis::size))
      return false;
    const Node* const swap = only_reader(index);
    if (swap == nullptr || swap->name != "aten::transpose" || !(*swap)["dim0"].is(1) || !(*swap)["dim1"].is(2))
      return false;
    const Node* const merge = only_reader(reader_[node.result()]);
    if (merge == nullptr || !merge->is_one_of({"aten::reshape", "aten::flatten"}) ||
        graph_[merge->result()].sizes() != sizes)
      return false;
    absorb_reader(index);
    absorb_reader(index);
    tune(index, [groups = split.axes[1].size](const Stack& arguments, const Pass&) {
      return ops::shuffle_channels(arguments[0].toTensor(), groups);
    });
    return true;
  }

  /// Fuses bilinear upsampling with a cross-entropy against the target that ignores the family's label for that.
  bool fuse_upsampled_loss(int64_t index) {
    const Node& upsampling = graph_.nodes[index];
    if (!upsampling_kernel(upsampling) || !upsampling["scale_factors"].is_none() ||
        graph_[upsampling.result()].rank() != 4 || graph_[upsampling.result()].axes[1].size > ops::kIgnoredLabel)
      return false;
    Node* loss = only_reader(index);
    // lockstep_export converts the model's outputs to the weights' type.
    const bool is_converted = loss != nullptr && loss->name == "aten::to" && loss->find("dtype") != nullptr &&
                              (*loss)["dtype"].kind == Argument::Kind::number_type;
    if (is_converted) loss = only_reader(reader_[upsampling.result()]);
    if (loss == nullptr || loss->name != "aten::cross_entropy_loss") return false;
    const Node& call = *loss;
    const bool is_mean = call["reduction"].is(at::Reduction::Mean);
    if (call["target"].value != graph_.target || graph_.target == kNoValue || graph_[graph_.target].rank() != 3 ||
        !call["weight"].is_none() || !call["ignore_index"].is(ops::kIgnoredLabel) || !call["label_smoothing"].is(0) ||
        !(is_mean || call["reduction"].is(at::Reduction::Sum)))
      return false;
    graph_.nodes[index].arguments.push_back(call["target"]);
    if (is_converted) absorb_reader(index);
    absorb_reader(index);
    tune(index, [=](const Stack& arguments, const Pass& pass) {
      const at::Tensor labels = arguments.back().toTensor().to(at::kByte);
      const at::Tensor sum = ops::upsampled_cross_entropy(arguments[0].toTensor().to(pass.options), labels);
      return is_mean ? sum / labels.ne(ops::kIgnoredLabel).sum() : sum;
    });
    return true;
  }

  Graph& graph_;
  std::vector<int64_t> uses_;
  std::vector<int64_t> reader_;            // The last node that reads each value.
  std::vector<int64_t> writes_before_{0};  // For each node, how many of the earlier ones write in place.
};

}  // namespace

void use_tuned_kernels(Graph& graph) { Lowering(graph).run(); }

}  // namespace lockstep::graph
