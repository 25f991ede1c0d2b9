#include "lib/families/segmentation/models/segmenter.h"

#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"

namespace lockstep::segmentation {
namespace {

class UserSegmenter : public Segmenter {
 public:
  explicit UserSegmenter(const ModelSettings& settings)
      : model_(*this, settings.arch, settings.script, settings.classes.value(), UserModel::Upsampling::by_family) {}

  Outputs all_heads(const at::Tensor& images, const at::Tensor& keys) override {
    return {model_.logits(images, keys, {UserModel::kAnySize, UserModel::kAnySize})};
  }
  at::Tensor forward(const at::Tensor& images) override { return all_heads(images, {}).out; }
  at::TensorOptions options() const override { return model_.options(); }
  const UserModel* user_model() const override { return &model_; }

 private:
  UserModel model_;
};

}  // namespace

void ModelSettings::declare(Schema& schema) {
  declare_architecture(schema, arch, {"isdnet"}, script);
  schema
      .add("model.classes", classes,
           "Number of classes that the model predicts; unset means the training data's number, without the "
           "highest-numbered classes if data.ignore lists them")
      .within(2, 255);
  schema
      .add("model.stem", stem,
           "isdnet only: stem of the ResNet-18 backbone; v1c is three 3x3 convolutions (OpenMMLab's resnet18_v1c), and "
           "7x7 is one (torchvision)")
      .one_of({"v1c", "7x7"});
  schema
      .add("model.dropout", dropout,
           "isdnet only: probability that a channel is dropped before the output head, the deep branch's head and the "
           "backbone's auxiliary head")
      .within(0, 0.99);
  schema
      .add("model.deep_downscale", deep_downscale,
           "isdnet only: factor by which the deep branch shrinks the height and width of its input")
      .within(1, Segmenter::kShortestSide);
  // These files are read only at the start of a run, so their paths may change on resume.
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) for the whole network that a new run starts from; "
           "unset means none")
      .may_change_on_resume();
  schema
      .add("model.pretrained_backbone", pretrained_backbone,
           "isdnet only: file of pretrained ResNet-18 weights for the deep branch; unset means none")
      .may_change_on_resume();
  schema
      .add("model.pretrained_stdc", pretrained_stdc,
           "isdnet only: file of pretrained STDC1 (STDCNet813) weights for the shallow branch; unset means none")
      .may_change_on_resume();
}

void ModelSettings::check() const {
  if (!pretrained.empty() && !(pretrained_backbone + pretrained_stdc).empty()) {
    bad_input(
        "model.pretrained loads both branches of the network, so model.pretrained_backbone and model.pretrained_stdc "
        "must be empty");
  }
}

std::shared_ptr<Segmenter> make_segmenter(const ModelSettings& settings, int64_t bands) {
  return is_user_model(settings.arch) ? std::make_shared<UserSegmenter>(settings) : make_isdnet(settings, bands);
}

}  // namespace lockstep::segmentation
