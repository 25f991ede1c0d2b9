#include "lib/families/segmentation/models/segmenter.h"

#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/nn/user_model.h"

namespace lockstep::segmentation {
namespace {

class UserSegmenter : public Segmenter {
 public:
  explicit UserSegmenter(const ModelSettings& settings)
      : model_(*this, settings.arch, settings.script.file, settings.classes.value()) {}

  Outputs all_heads(const at::Tensor& images, const at::Tensor& keys) override {
    return {model_.logits(images, keys, {nn::UserModel::kAnySize, nn::UserModel::kAnySize})};
  }
  at::Tensor forward(const at::Tensor& images) override { return all_heads(images, {}).out; }
  at::TensorOptions options() const override { return model_.options(); }

 private:
  nn::UserModel model_;
};

}  // namespace

void ModelSettings::declare(Schema& schema) {
  schema.add("model.arch", arch, "The network").one_of(nn::with_user_model_archs({"isdnet"}));
  script.declare(schema);
  schema.add("model.classes", classes, "By default those of the data").within(2, 255);
  schema
      .add("model.stem", stem, "Of the ResNet: three 3x3 as in OpenMMLab's resnet18_v1c, or one 7x7 as in torchvision")
      .one_of({"v1c", "7x7"});
  schema.add("model.dropout", dropout, "The share of channels that is dropped before three of the classifiers")
      .within(0, 0.99);
  // They are read only at the start of a run.
  schema.add("model.pretrained", pretrained, "A file with weights of the whole network").may_change_on_resume();
  schema.add("model.pretrained_backbone", pretrained_backbone, "A file with those of a ResNet-18")
      .may_change_on_resume();
  schema.add("model.pretrained_stdc", pretrained_stdc, "A file with those of STDC1 (STDCNet813)")
      .may_change_on_resume();
}

void ModelSettings::check() const {
  if (!pretrained.empty() && !(pretrained_backbone + pretrained_stdc).empty()) {
    bad_input(
        "model.pretrained has both branches, so model.pretrained_backbone and model.pretrained_stdc must be empty");
  }
}

std::shared_ptr<Segmenter> make_segmenter(const ModelSettings& settings, int64_t bands) {
  return nn::is_user_model(settings.arch) ? std::make_shared<UserSegmenter>(settings) : make_isdnet(settings, bands);
}

}  // namespace lockstep::segmentation
