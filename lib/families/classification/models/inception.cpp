#include "lib/families/classification/models/inception.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/nn/blocks.h"
#include "lib/nn/dropout.h"
#include "lib/ops/constant.h"

namespace lockstep::classification {
namespace {

using Layer = std::function<at::Tensor(const at::Tensor&)>;

/// A part of the network under construction, and its number of output channels.
struct Part {
  Layer layer;
  int64_t channels = 0;
};

enum class Size { kept, unpadded, halved };

struct Step {
  int64_t height;
  int64_t width;
  int64_t outputs;
  Size size = Size::kept;
};

void initialise(const at::Tensor& weight, double deviation = 0.1) {
  weight.detach().normal_(0, deviation).clamp_(-2, 2);
}

Part then(const Part& first, const Part& second) {
  return {[first, second](const at::Tensor& input) { return second.layer(first.layer(input)); }, second.channels};
}

Part side_by_side(const std::vector<Part>& branches) {
  int64_t channels = 0;
  for (const Part& branch : branches) channels += branch.channels;
  return {[branches](const at::Tensor& input) {
            std::vector<at::Tensor> outputs;
            outputs.reserve(branches.size());
            for (const Part& branch : branches) outputs.push_back(branch.layer(input));
            return at::cat(outputs, 1);
          },
          channels};
}

Part halving_maximum(int64_t channels) {
  return {[](const at::Tensor& input) { return nn::max_pool(input, {.size = 3, .stride = 2}); }, channels};
}

/// Makes the branches of one block, and registers their units under its name.
class Block {
 public:
  Block(nn::Module& owner, const std::string& name, int64_t inputs, bool is_of_script)
      : owner_(owner), prefix_(name.empty() ? "" : name + "."), inputs_(inputs), is_of_script_(is_of_script) {}

  nn::Unit make_unit(const std::string& name, int64_t inputs, Step step) const {
    const int64_t stride = step.size == Size::halved ? 2 : 1;
    nn::Unit unit(owner_, prefix_ + name + ".conv", prefix_ + name + ".bn",
                  {.inputs = inputs,
                   .outputs = step.outputs,
                   .kernels = {step.height, step.width},
                   .strides = {stride, stride},
                   .pads = step.size == Size::kept},
                  /*epsilon=*/1e-3);
    if (!is_of_script_) initialise(unit.convolution->weight);
    return unit;
  }

  Part unit(const std::string& name, int64_t inputs, Step step) const {
    return {
        [unit = make_unit(name, inputs, step)](const at::Tensor& input) { return unit(input, nn::Activation::relu); },
        step.outputs};
  }

  Part chain(const std::string& name, const std::vector<Step>& steps) const {
    Part part = unit(steps.size() == 1 ? name : name + "_1", inputs_, steps[0]);
    for (size_t i = 1; i < steps.size(); ++i)
      part = then(part, unit(fmt::format("{}_{}", name, i + 1), part.channels, steps[i]));
    return part;
  }

  /// `stem` feeds both a 1x3 and a 3x1.
  Part fork(const Part& stem, const std::string& name) const {
    return then(stem, side_by_side({unit(name + "a", stem.channels, {1, 3, 384}),
                                    unit(name + "b", stem.channels, {3, 1, 384})}));
  }

  /// Averaging commutes with the 1x1, so it is done after it, on fewer channels.
  Part pooled(int64_t outputs) const {
    return {[unit = make_unit("branch_pool", inputs_, {1, 1, outputs})](const at::Tensor& input) {
              return unit.norm->forward(nn::average_3x3(unit.convolution->forward(input), /*stride=*/1),
                                        nn::Activation::relu);
            },
            outputs};
  }

  // The five kinds, as torchvision names them.

  Part a(int64_t pooled_outputs) const {
    return side_by_side({chain("branch1x1", {{1, 1, 64}}), chain("branch5x5", {{1, 1, 48}, {5, 5, 64}}),
                         chain("branch3x3dbl", {{1, 1, 64}, {3, 3, 96}, {3, 3, 96}}), pooled(pooled_outputs)});
  }

  Part b() const {
    std::vector<Step> first{{3, 3, 384, Size::halved}};
    if (is_of_script_) first.insert(first.begin(), {1, 1, 64});
    return side_by_side({chain("branch3x3", first),
                         chain("branch3x3dbl", {{1, 1, 64}, {3, 3, 96}, {3, 3, 96, Size::halved}}),
                         halving_maximum(inputs_)});
  }

  Part c(int64_t width) const {
    return side_by_side(
        {chain("branch1x1", {{1, 1, 192}}), chain("branch7x7", {{1, 1, width}, {1, 7, width}, {7, 1, 192}}),
         chain("branch7x7dbl", {{1, 1, width}, {7, 1, width}, {1, 7, width}, {7, 1, width}, {1, 7, 192}}),
         pooled(192)});
  }

  Part d() const {
    return side_by_side({chain("branch3x3", {{1, 1, 192}, {3, 3, 320, Size::halved}}),
                         chain("branch7x7x3", {{1, 1, 192}, {1, 7, 192}, {7, 1, 192}, {3, 3, 192, Size::halved}}),
                         halving_maximum(inputs_)});
  }

  Part e() const {
    return side_by_side({chain("branch1x1", {{1, 1, 320}}), fork(chain("branch3x3_1", {{1, 1, 384}}), "branch3x3_2"),
                         fork(chain("branch3x3dbl", {{1, 1, 448}, {3, 3, 384}}), "branch3x3dbl_3"), pooled(192)});
  }

 private:
  nn::Module& owner_;
  std::string prefix_;
  int64_t inputs_;
  bool is_of_script_;
};

class Inception : public Classifier {
 public:
  explicit Inception(const ModelSettings& settings) : transforms_input_(settings.inception.transform_input) {
    if (transforms_input_ && settings.channels != 3)
      bad_input("model.inception.transform_input needs model.channels=3; for grey images, set it to false");
    Part net{[](const at::Tensor& input) { return input; }, settings.channels.value()};
    const bool is_of_script = settings.inception.form == "script";
    const auto next = [&](const std::string& name) { return Block(*this, name, net.channels, is_of_script); };
    const auto add = [&](const Part& part) { net = then(net, part); };
    add(next("").chain("Conv2d_1a_3x3", {{3, 3, 32, Size::halved}}));
    add(next("").chain("Conv2d_2a_3x3", {{3, 3, 32, Size::unpadded}}));
    add(next("").chain("Conv2d_2b_3x3", {{3, 3, 64}}));
    add(halving_maximum(net.channels));
    if (is_of_script) {
      add(next("").chain("Conv2d_3b_3x3", {{3, 3, 80, Size::unpadded}}));
      add(next("").chain("Conv2d_4a_3x3", {{3, 3, 192, Size::halved}}));
      add(next("").chain("Conv2d_4b_3x3", {{3, 3, 288}}));
    } else {
      add(next("").chain("Conv2d_3b_1x1", {{1, 1, 80}}));
      add(next("").chain("Conv2d_4a_3x3", {{3, 3, 192, Size::unpadded}}));
      add(halving_maximum(net.channels));
    }
    for (const auto& [name, pooled] :
         {std::pair{"Mixed_5b", is_of_script ? 64 : 32}, {"Mixed_5c", 64}, {"Mixed_5d", 64}})
      add(next(name).a(pooled));
    add(next("Mixed_6a").b());
    for (char letter = 'b';
         const int width : is_of_script ? std::vector{128, 160, 160, 160, 192} : std::vector{128, 160, 160, 192})
      add(next(fmt::format("Mixed_6{}", letter++)).c(width));
    lower_ = std::exchange(net.layer, [](const at::Tensor& input) { return input; });

    if (settings.inception.auxiliary && !is_of_script) {
      const Block side = next("AuxLogits");
      const Part narrowed = side.unit("conv0", net.channels, {1, 1, 128});
      side_ = then(narrowed, side.unit("conv1", narrowed.channels, {5, 5, 768, Size::unpadded})).layer;
      side_head_ = nn::attach<nn::Linear>(*this, "AuxLogits.fc", 768, settings.classes.value());
      initialise(side_head_->weight, 0.001);
    }
    add(next("Mixed_7a").d());
    for (const char* name : {"Mixed_7b", "Mixed_7c"}) add(next(name).e());
    upper_ = net.layer;
    dropout_ = nn::attach<nn::Dropout>(
        *this, "dropout", settings.dropout > 0 || is_of_script ? settings.dropout : settings.inception.dropout,
        /*number=*/0);
    head_ = nn::attach<nn::Linear>(*this, "fc", net.channels, settings.classes.value());
    if (!is_of_script) initialise(head_->weight);
  }

  at::Tensor forward(const at::Tensor& images, const at::Tensor& keys) override {
    return finish(begin(images, false), keys);
  }

  Logits forward_all(const at::Tensor& images, const at::Tensor& keys) override {
    const bool takes_side = side_ && is_training();
    const at::Tensor features = begin(images, takes_side);
    const at::Tensor side =
        takes_side
            ? side_head_->forward(nn::global_average(side_(ops::average_pool(features, {.size = 5, .stride = 3}))))
            : at::Tensor();
    return {finish(features, keys), side};
  }

  std::pair<at::Tensor, at::Tensor> forward_with_embeddings(const at::Tensor& images) override {
    const at::Tensor embeddings = nn::global_average(upper_(begin(images, false)));
    return {head_->forward(embeddings), embeddings};
  }

  at::ScalarType number_type() const override { return head_->weight.scalar_type(); }
  at::Device device() const override { return head_->weight.device(); }

 private:
  at::Tensor begin(const at::Tensor& images, bool takes_side) const {
    if (const int64_t least = takes_side ? 299 : 75; std::min(images.size(2), images.size(3)) < least) {
      bad_input("the images are {}x{}, but inception_v3 needs at least {} pixels{}", images.size(3), images.size(2),
                least, takes_side ? ", or 75 with model.inception.auxiliary=false" : "");
    }
    if (!transforms_input_) return lower_(images);
    const at::Tensor deviation = ops::constant(std::vector{0.229, 0.224, 0.225}, images.options()).view({3, 1, 1});
    const at::Tensor mean = ops::constant(std::vector{0.485, 0.456, 0.406}, images.options()).view({3, 1, 1});
    return lower_(images * (2 * deviation) + (2 * mean - 1));
  }

  at::Tensor finish(const at::Tensor& features, const at::Tensor& keys) const {
    return head_->forward(dropout_->forward(nn::global_average(upper_(features)), keys));
  }

  bool transforms_input_;
  Layer lower_;  // The layers up to where the auxiliary classifier branches off.
  Layer upper_;
  Layer side_;
  std::shared_ptr<nn::Linear> side_head_;
  std::shared_ptr<nn::Dropout> dropout_;
  std::shared_ptr<nn::Linear> head_;
};

}  // namespace

std::shared_ptr<Classifier> make_inception(const ModelSettings& settings) {
  return std::make_shared<Inception>(settings);
}

}  // namespace lockstep::classification
