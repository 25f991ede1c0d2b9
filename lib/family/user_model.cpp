#include "lib/family/user_model.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/mapped_file.h"
#include "lib/graph/exported_model.h"

namespace lockstep {
namespace {

std::string name_of(const nn::ScriptSettings& file) {
  return file.graph.empty() ? file.file : "the model in the checkpoint";
}

/// Calls read(the bytes of an exported model), and names the file in its errors.
template <class Read>
auto with_bytes_of(const nn::ScriptSettings& file, const Read& read) {
  return with_context("model.file: " + name_of(file), [&] {
    return file.graph.empty() ? read(MappedFile(file.file).text()) : read(std::string_view(file.graph));
  });
}

}  // namespace

Setting& declare_architecture(Schema& schema, std::string& arch, std::vector<std::string> built_in,
                              nn::ScriptSettings& file) {
  built_in.insert(built_in.end(), {nn::kScriptArch, nn::kExportedArch});
  Setting& setting = schema
                         .add("model.arch", arch,
                              "Network architecture; exported trains the torch.export model in model.file, and script "
                              "a TorchScript one")
                         .one_of(std::move(built_in));
  file.declare(schema);
  return setting;
}

bool is_user_model(const std::string& arch) { return arch == nn::kScriptArch || arch == nn::kExportedArch; }

bool has_user_loss(const std::string& arch, const nn::ScriptSettings& file) {
  return arch == nn::kExportedArch && with_bytes_of(file, graph::ModelFile::has_loss);
}

UserModel::UserModel(torch::nn::Module& owner, const std::string& arch, const nn::ScriptSettings& file, int64_t classes,
                     Upsampling upsampling)
    : classes_(classes) {
  if (!is_user_model(arch)) fail("model.arch={} is not a format of user models", arch);
  if (arch == nn::kScriptArch) {
    script_ = nn::Script::attach(owner, file.file);
    return;
  }
  with_bytes_of(file, [&](std::string_view bytes) {
    exported_ = std::make_shared<graph::ExportedModel>(
        graph::ModelFile::parse(bytes),
        graph::ExportedModel::Options{name_of(file), upsampling == Upsampling::by_family});
    const graph::Value& logits = exported_->example_logits();
    if (logits.rank() < 2 || logits.axes[1].size != classes) {
      bad_input(
          "it gives logits of the shape {} for an input of {}, but model.classes is {}; export the model with that "
          "many outputs, and to start from its present weights, name their file in model.pretrained",
          logits.sizes(), exported_->example_batch().sizes(), classes);
    }
    graph::ExportedModel::attach(exported_, owner);
  });
}

at::Tensor UserModel::logits(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef spatial_sizes) const {
  std::vector<int64_t> expected{input.size(0), classes_};
  expected.insert(expected.end(), spatial_sizes.begin(), spatial_sizes.end());
  if (script_) return script_->forward(input, keys, expected);
  at::Tensor output = exported_->forward(input, keys).logits;
  nn::check_output_shape(exported_->file_name(), input, output, expected);
  return output;
}

std::pair<at::Tensor, at::Tensor> UserModel::logits_and_features(const at::Tensor& input) const {
  if (script_) return {logits(input, {}), {}};
  const graph::ExportedModel::Outputs outputs = exported_->forward(input, {});
  nn::check_output_shape(exported_->file_name(), input, outputs.logits, std::vector{input.size(0), classes_});
  const at::Tensor& features = outputs.features;
  if (!features.defined() || features.dim() < 2 || features.size(0) != input.size(0)) return {outputs.logits, {}};
  // A head that is a convolution is pooled afterwards.
  return {outputs.logits, features.dim() > 2 ? features.flatten(2).mean(2) : features};
}

bool UserModel::accepts(at::IntArrayRef sizes) const { return script_ || exported_->accepts(sizes); }

bool UserModel::has_loss() const { return exported_ && exported_->example_target() != nullptr; }

bool UserModel::loss_takes_probabilities() const {
  const graph::Value& example = *exported_->example_target();
  return c10::isFloatingType(example.type) && example.rank() > 1 && example.axes[1].size == classes_;
}

UserModel::Loss UserModel::loss(const at::Tensor& input, const at::Tensor& keys, const at::Tensor& labels) const {
  const graph::Value& example = *exported_->example_target();
  if (example.rank() != labels.dim() + 1) return run_loss(input, keys, labels);
  if (example.axes[1].size == 1) return run_loss(input, keys, labels.unsqueeze(1));
  return loss_of_masks(input, keys,
                       labels.unsqueeze(-1).eq(at::arange(classes_, labels.options().dtype(at::kLong))).movedim(-1, 1));
}

UserModel::Loss UserModel::loss_of_masks(const at::Tensor& input, const at::Tensor& keys,
                                         const at::Tensor& masks) const {
  return run_loss(input, keys, masks);
}

UserModel::Loss UserModel::run_loss(const at::Tensor& input, const at::Tensor& keys, const at::Tensor& target) const {
  const graph::Value& example = *exported_->example_target();
  const auto fits = [](const graph::Value::Axis& axis, int64_t size) {
    return !axis.formula.empty() || axis.size == size;
  };
  if (!std::ranges::equal(example.axes, target.sizes(), fits)) {
    bad_input(
        "model.file: the loss in {} was exported for a target of the shape {}, but the data gives {}; pass "
        "lockstep_export.save a target like that",
        exported_->file_name(), example.sizes(), target.sizes().vec());
  }
  const bool follows_weights = example.type == exported_->example_batch().type;
  try {
    const graph::ExportedModel::Outputs outputs =
        exported_->forward(input, keys, target.to(follows_weights ? options().dtype().toScalarType() : example.type));
    return {outputs.loss, outputs.logits};
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(fmt::format(" {} is out of bounds", kIgnored)) == std::string_view::npos)
      throw;
    bad_input("{0} The label {1} marks what has no class, such as padding; give the loss ignore_index={1}",
              error.what(), kIgnored);
  }
}

PretrainedFile UserModel::pretrained_file(const std::string& path) const {
  PretrainedFile file{.path = path};
  if (!exported_) return file;
  for (const std::string& key : exported_->head_keys()) file.heads.push_back({.key_part = key, .is_whole_key = true});
  for (const std::string& key : exported_->stem_keys()) file.stems.push_back({key});
  return file;
}

at::TensorOptions UserModel::options() const { return script_ ? script_->options() : exported_->options(); }

}  // namespace lockstep
