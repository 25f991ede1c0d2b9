#include "lib/families/classification/models/classifier.h"

#include "lib/core/error.h"
#include "lib/families/classification/models/inception.h"
#include "lib/families/classification/models/resnet.h"
#include "lib/family/pretrained_file.h"

namespace lockstep::classification {
namespace {

constexpr const char* kResNetStem = "conv1.weight";
constexpr const char* kInceptionStem = "Conv2d_1a_3x3.conv.weight";

class UserClassifier : public Classifier {
 public:
  explicit UserClassifier(const ModelSettings& settings)
      : model_(*this, settings.arch, settings.script, settings.classes.value()) {}

  at::Tensor forward(const at::Tensor& images, const at::Tensor& keys) override { return model_.logits(images, keys); }
  std::pair<at::Tensor, at::Tensor> forward_with_embeddings(const at::Tensor& images) override {
    return model_.logits_and_features(images);
  }
  at::ScalarType number_type() const override { return model_.options().dtype().toScalarType(); }
  at::Device device() const override { return model_.options().device(); }
  const UserModel* user_model() const override { return &model_; }

 private:
  UserModel model_;
};

std::optional<std::string> published_arch(const NamedTensors& weights) {
  if (weights.contains(kInceptionStem)) return kInception;
  if (!weights.contains(kResNetStem) || weights.at(kResNetStem).sizes().back() != 7) return std::nullopt;
  const auto has_block = [&](int block) { return weights.contains(fmt::format("layer3.{}.conv1.weight", block)); };
  if (!weights.contains("layer1.0.conv3.weight")) return has_block(2) ? "resnet34" : "resnet18";
  return has_block(23) ? "resnet152" : (has_block(6) ? "resnet101" : "resnet50");
}

std::string inception_form_of(const NamedTensors& weights) {
  return weights.contains("Mixed_6f.branch1x1.conv.weight") ? "script" : "torchvision";
}

/// A classifier's file must be complete except for the heads, because a shallower ResNet fits part of a deeper one.
void check_architecture(const NamedTensors& weights, const NamedTensors& model_tensors, const ModelSettings& settings) {
  if (const auto arch = published_arch(weights); arch && *arch != settings.arch)
    bad_input("{0} holds a {1}, but model.arch is {2}; set model.arch={1}", settings.pretrained, *arch, settings.arch);
  if (weights.contains(kInceptionStem) && inception_form_of(weights) != settings.inception.form) {
    bad_input("{0} holds the form '{1}' of inception_v3, but model.inception.form is {2}; set model.inception.form={1}",
              settings.pretrained, inception_form_of(weights), settings.inception.form);
  }
  for (const auto& [key, tensor] : model_tensors) {
    const bool is_optional =
        key.starts_with("fc.") || key.starts_with("AuxLogits.") || key.ends_with(".num_batches_tracked");
    if (!is_optional && !weights.contains(key))
      bad_input("{} has no tensor '{}', so it belongs to another model than {}{}", settings.pretrained, key,
                settings.arch, show_unmatched_keys(weights, model_tensors));
  }
}

/// If the file's main head is for other classes, Inception's auxiliary head is not trusted, even if its shape fits.
void drop_stale_auxiliary_head(NamedTensors& weights, int64_t classes) {
  const auto head = weights.find("fc.weight");
  if (head == weights.end() || head->second.dim() != 2 || head->second.size(0) == classes) return;
  weights.erase("AuxLogits.fc.weight");
  weights.erase("AuxLogits.fc.bias");
}

std::string how_to_export(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) return "";
  return fmt::format(
      "; for torchvision's or timm's network of that name, run `python -m lockstep_export {0} --classes 1000 -o "
      "{0}.pt2` "
      "with your number of classes, and set model.arch=exported model.file={0}.pt2",
      name);
}

}  // namespace

void ModelSettings::declare(Schema& schema) {
  declare_architecture(
      schema, arch, {"resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnet_small", kInception}, script)
      .advise(how_to_export);
  schema
      .add("model.classes", classes,
           "Number of classes that the model predicts; unset means the training data's number")
      .within(1, 1e6);
  schema
      .add("model.channels", channels,
           "Number of input channels, 1 (grey) or 3 (RGB), or up to 16 at full depth; unset means the training data's "
           "number")
      .within(1, 16);
  schema.add("model.zero_init_residual", zero_init_residual,
             "ResNets only: initialise the last batch norm weight of each residual block to zero, so that the block "
             "starts as the identity");
  schema
      .add("model.dropout", dropout,
           "Dropout probability for the pooled features before the head; 0 means no dropout, except that inception_v3 "
           "then uses model.inception.dropout")
      .within(0, 0.99);
  schema
      .add("model.widths", widths,
           "resnet_small only: number of channels in each stage; every stage after the first halves the height and "
           "width")
      .within(1, 8192);
  schema
      .add("model.blocks", blocks,
           "resnet_small only: number of basic residual blocks in each stage; unset means one in each")
      .within(1, 100);
  schema.add("model.stem_stride", stem_stride, "resnet_small only: stride of the first convolution").within(1, 4);
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) that a new run starts from; unset means random "
           "initialisation")
      .may_change_on_resume();
  schema.add("model.inception.auxiliary", inception.auxiliary,
             "inception_v3 only: also train the auxiliary classifier, which needs images of at least 299 x 299 pixels");
  schema
      .add("model.inception.dropout", inception.dropout,
           "inception_v3 only: dropout probability before the head; a model.dropout above 0 overrides it")
      .within(0, 0.99);
  schema.add(
      "model.inception.transform_input", inception.transform_input,
      "inception_v3 only: rescale ImageNet-normalised pixels to the range -1 to 1, which the published weights need");
  schema
      .add("model.inception.form", inception.form,
           "inception_v3 only: torchvision's network, or that of AIChipBenchmark's script, which has another stem, one "
           "more block, and neither dropout nor an auxiliary classifier")
      .one_of({"torchvision", "script"});
}

std::shared_ptr<Classifier> make_classifier(const ModelSettings& settings) {
  if (is_user_model(settings.arch)) return std::make_shared<UserClassifier>(settings);
  return settings.arch == kInception ? make_inception(settings) : make_resnet(settings);
}

std::string load_weights(Classifier& model, const ModelSettings& settings) {
  if (const UserModel* user = model.user_model())
    return load_pretrained_file(model, user->pretrained_file(settings.pretrained));
  return load_pretrained_file(model, {.path = settings.pretrained,
                                      .heads = {{"fc."}},
                                      .stems = {{kResNetStem}, {kInceptionStem}},
                                      .prepare = [&](NamedTensors& weights, const NamedTensors& model_tensors) {
                                        check_architecture(weights, model_tensors, settings);
                                        drop_stale_auxiliary_head(weights, settings.classes.value());
                                      }});
}

Config infer_settings(const NamedTensors& weights, bool as_published) {
  const auto arch = published_arch(weights);
  if (!arch || !weights.contains("fc.weight")) return {};
  const bool is_inception = *arch == kInception;
  std::vector<std::string> settings{
      "family=classification", "model.arch=" + *arch, fmt::format("model.classes={}", weights.at("fc.weight").size(0)),
      fmt::format("model.channels={}", weights.at(is_inception ? kInceptionStem : kResNetStem).size(1))};
  if (is_inception) {
    settings.push_back(fmt::format("model.inception.auxiliary={}", weights.contains("AuxLogits.fc.weight")));
    settings.push_back("model.inception.form=" + inception_form_of(weights));
  }
  if (as_published) {
    settings.push_back(fmt::format("data.val.resize={}", is_inception ? 342 : 256));
    settings.push_back(fmt::format("data.val.center_crop={}", is_inception ? 299 : 224));
    if (is_inception && inception_form_of(weights) != "script")
      settings.emplace_back("model.inception.transform_input=true");
  }
  return parse_overrides(settings);
}

}  // namespace lockstep::classification
