#include "lib/graph/exported_model.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/graph/rewrite/passes.h"
#include "lib/graph/run/interpreter.h"
#include "lib/nn/dotted_keys.h"
#include "lib/weights/zip_records.h"

namespace lockstep::graph {
namespace {

using Kind = StoredTensor::Kind;

void lower(Graph& graph, bool keeps_features) {
  count_arithmetic(graph);
  key_random_numbers(graph);
  use_tuned_kernels(graph);
  if (keeps_features) graph.features = find_features(graph);
  prepare_to_run(graph);
}

std::optional<std::string> describe(const Node* node) {
  return node != nullptr ? std::optional(node->describe()) : std::nullopt;
}

std::vector<std::string> warn_of_one_graph(const Graph& graph) {
  const auto has = [&](const char* flag, double value) {
    return std::ranges::any_of(graph.nodes,
                               [&](const Node& node) { return node.find(flag) != nullptr && node[flag].is(value); });
  };
  if (has("training", 1) || has("train", 1)) {
    return {
        "the file has only a training graph, so validation runs that graph with dropout, stochastic depth and batch "
        "norm put into evaluation mode; lockstep_export.save would store the model's own evaluation graph"};
  }
  if (!has("training", 0) && !has("train", 0)) return {};
  return {
      "the file was exported in evaluation mode, so training has no dropout and batch norm keeps its statistics; "
      "lockstep_export.save would store the training graph too"};
}

}  // namespace

ExportedModel::ExportedModel(ModelFile file, Options options) try
    : file_(std::move(file)), options_(std::move(options)) {
  Graph& training = file_.training;
  Graph& evaluation = file_.evaluation;
  placement_ = at::TensorOptions(example_batch().type);
  if (!file_.has_both_graphs) {
    warnings_ = warn_of_one_graph(training);
    derive_evaluation(evaluation);
  }
  if (!file_.unused_outputs.empty()) {
    warnings_.push_back(
        fmt::format("the model's outputs {} are not used; to train with them, give lockstep_export.save a loss",
                    file_.unused_outputs));
  }
  norms_ = adopt_batch_norms(training, file_.tensors);
  simplify(training);
  simplify(evaluation);
  evaluation.updates.clear();

  roles_.emplace(training);
  freeze_unused_parameters();
  read_back_ = describe(find_read_back(training));
  foreign_batch_norm_ = describe(find_foreign_batch_norm(training));
  // If the loss alone needs the logits at full size, its fused kernel never stores them.
  if (options_.upsamples_logits && training.loss != kNoValue) training.logits = training.loss;
  lower(training, /*keeps_features=*/false);
  lower(evaluation, /*keeps_features=*/example_logits().rank() == 2);
} catch (const c10::Error& error) {
  bad_input("its graph is damaged ({})", error.msg());
}

void ExportedModel::simplify(Graph& graph) const {
  drop_identities(graph);
  free_layouts(graph, file_.tensors);
  if (options_.upsamples_logits) drop_final_upsampling(graph);
  drop_unused_nodes(graph);
}

// PyTorch's optimisers skip a parameter without a gradient, so they do not decay it either.
void ExportedModel::freeze_unused_parameters() {
  std::vector<std::string> keys;
  for (const auto& [value, index] : file_.training.stored) {
    const StoredTensor& tensor = file_.tensors[index];
    if (!tensor.values.requires_grad() || roles_->with_gradient.contains(index)) continue;
    tensor.values.requires_grad_(false);
    keys.push_back(tensor.key);
  }
  if (keys.empty()) return;
  warnings_.push_back(fmt::format("no gradient reaches {} of the model, such as '{}', so training does not change {}",
                                  format_count(std::ssize(keys), "tensor"), keys.front(),
                                  keys.size() > 1 ? "them" : "it"));
}

void ExportedModel::attach(const std::shared_ptr<ExportedModel>& model, torch::nn::Module& owner) {
  owner.register_module("(exported)", model);
  const std::vector<StoredTensor>& tensors = model->tensors();
  if (std::ranges::none_of(tensors, [](const StoredTensor& tensor) { return tensor.values.requires_grad(); }))
    bad_input("it has no parameter to train; were they all frozen?");
  for (const StoredTensor& tensor : tensors) {
    const auto is_same = [&](const StoredTensor& other) { return other.values.is_same(tensor.values); };
    const bool is_first = &*std::ranges::find_if(tensors, is_same) == &tensor;
    if (tensor.key.starts_with(kPrivatePrefix) && !is_first) continue;
    if (tensor.kind == Kind::constant && !model->writes(tensor.values)) continue;
    // An expanded tensor could not be written.
    if (!tensor.values.is_non_overlapping_and_dense()) tensor.values.set_data(tensor.values.detach().contiguous());
    const auto [holder, name] = nn::holder_of(owner, tensor.key);
    if (tensor.kind == Kind::parameter) {
      holder->register_parameter(name, tensor.values, tensor.values.requires_grad());
    } else {
      holder->register_buffer(name, tensor.values);
    }
  }
}

std::shared_ptr<ExportedModel> ExportedModel::in(const torch::nn::Module& owner) {
  for (const auto& child : owner.children()) {
    if (auto model = std::dynamic_pointer_cast<ExportedModel>(child)) return model;
  }
  return nullptr;
}

void ExportedModel::place(at::Device device, at::ScalarType type) {
  for (const auto& [key, kind, values] : file_.tensors) {
    const bool follows_weights = values.scalar_type() == placement_.dtype();
    if (kind == Kind::constant) values.set_data(values.to(device, follows_weights ? type : values.scalar_type()));
  }
  placement_ = at::TensorOptions(type).device(device);
}

const Value* ExportedModel::example_target() const {
  return file_.training.target == kNoValue ? nullptr : &file_.training[file_.training.target];
}

bool ExportedModel::writes(const at::Tensor& buffer) const {
  return std::ranges::any_of(file_.training.updates, [&](const Graph::Stored& update) {
    return file_.tensors[update.tensor].values.is_same(buffer);
  });
}

bool ExportedModel::is_filter(const at::Tensor& tensor) const {
  return std::ranges::any_of(roles_->filters,
                             [&](size_t index) { return file_.tensors[index].values.is_same(tensor); });
}

std::vector<std::string> ExportedModel::keys_of(const std::set<size_t>& indices) const {
  std::vector<std::string> keys;
  for (const StoredTensor& tensor : file_.tensors) {
    if (std::ranges::any_of(indices, [&](size_t index) { return file_.tensors[index].values.is_same(tensor.values); }))
      keys.push_back(tensor.key);
  }
  return keys;
}

const std::string& ExportedModel::graph_bytes() {
  if (graph_bytes_.empty()) graph_bytes_ = zip_records(std::exchange(file_.records, {}));
  return graph_bytes_;
}

bool ExportedModel::accepts(at::IntArrayRef sizes) const { return !why_unfit(present_graph(), sizes); }

ExportedModel::Outputs ExportedModel::forward(const at::Tensor& batch, const at::Tensor& keys,
                                              const at::Tensor& target) const try {
  if (const auto reason = why_unfit(present_graph(), batch.sizes()))
    bad_input("{}; change the data's settings, or export the model with an example of this size", *reason);
  const Value::Axis& samples = present_graph()[present_graph().batch].axes[0];
  if (!samples.formula.empty() || samples.size == batch.size(0)) return run_once(batch, keys, target);
  if (is_training() &&
      (!norms_.empty() || foreign_batch_norm_ || !file_.training.updates.empty() || target.defined())) {
    bad_input(
        "it was exported for batches of exactly {0}; write it with lockstep_export.save, which takes any number, or "
        "make every micro-batch that large with train.micro_batch={0}",
        samples.size);
  }
  return run_in_fixed_batches(batch, keys);
} catch (const InputError& error) {
  bad_input("model.file: {} fails on an input of {}: {}", options_.name, batch.sizes().vec(), error.what());
}

ExportedModel::Outputs ExportedModel::run_once(const at::Tensor& batch, const at::Tensor& keys,
                                               const at::Tensor& target) const {
  const Graph& graph = present_graph();
  const Pass pass{placement_, keys, at::GradMode::is_enabled()};
  Stack values(graph.values.size());
  values[graph.batch] = batch;
  if (target.defined()) values.at(graph.target) = target;
  for (const auto& [value, tensor] : graph.stored) values[value] = file_.tensors[tensor].values;
  run(graph, pass, values);

  for (const auto& [value, tensor] : graph.updates) {
    if (pass.has_gradients && values[value].isTensor())
      file_.tensors[tensor].values.data().copy_(values[value].toTensor().detach());
  }
  Outputs outputs;
  if (graph.logits != graph.loss) outputs.logits = values[graph.logits].toTensor();
  if (graph.features != kNoValue) outputs.features = values[graph.features].toTensor();
  if (!target.defined()) return outputs;
  const at::Tensor loss = values[graph.loss].toTensor().to(placement_);
  outputs.loss = loss.dim() == 0 ? loss * batch.size(0) : loss.sum();
  return outputs;
}

// The last batch is filled up with copies of its last sample, whose logits are dropped.
ExportedModel::Outputs ExportedModel::run_in_fixed_batches(const at::Tensor& batch, const at::Tensor& keys) const {
  const int64_t size = example_batch().axes[0].size;
  std::vector<at::Tensor> logits;
  std::vector<at::Tensor> features;
  for (int64_t first = 0; first < batch.size(0); first += size) {
    const at::Tensor chosen =
        at::arange(first, first + size, batch.options().dtype(at::kLong)).clamp_max_(batch.size(0) - 1);
    const Outputs part =
        run_once(batch.index_select(0, chosen), keys.defined() ? keys.index_select(0, chosen) : keys, {});
    logits.push_back(part.logits);
    if (part.features.defined() && part.features.size(0) == size) features.push_back(part.features);
  }
  return {.logits = at::cat(logits).narrow(0, 0, batch.size(0)),
          .features = features.empty() ? at::Tensor() : at::cat(features).narrow(0, 0, batch.size(0))};
}

}  // namespace lockstep::graph
