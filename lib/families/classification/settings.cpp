#include "lib/families/classification/settings.h"

#include "lib/core/error.h"
#include "lib/data/bands.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {
namespace {

void resolve_per_channel(std::string_view key, std::vector<double>& values, int64_t channels, double grey,
                         const std::vector<double>& colour) {
  if (values.empty()) values = channels == 1 ? std::vector{grey} : colour;
  if (values.size() != 1 && std::ssize(values) != channels) {
    bad_input("{} has {} values, but the images have {} channel{}; give one value, or one per channel", key,
              values.size(), channels, channels == 1 ? "" : "s");
  }
}

}  // namespace

void Settings::declare(Schema& schema) {
  model.declare(schema);
  schema.add(
      "data.mean", mean,
      "Mean that is subtracted from the pixels (on a scale of 0 to 1), one value or one per channel; unset "
      "means ImageNet's mean. Images at full depth keep their own scale, and unset means the training data's mean");
  schema
      .add("data.std", deviation,
           "Standard deviation that the pixels are divided by after data.mean is subtracted, one value or one per "
           "channel; unset means ImageNet's, or at full depth the training data's")
      .at_least(1e-30);
  train.declare_random(schema, "data.train");
  train.declare_fixed(schema, "data.train");
  mixing.declare(schema);
  val.declare_fixed(schema, "data.val");
  generated.declare(schema);
  loss.declare(schema);
  loss.declare_balance(schema);
  schema
      .add("loss.label_smoothing", label_smoothing,
           "Label smoothing: the fraction of the target probability that is spread evenly over all classes; 0 means "
           "none")
      .within(0, 1);
  schema
      .add("loss.auxiliary_weight", auxiliary_weight,
           "inception_v3 only: weight of the auxiliary classifier's loss in the total loss")
      .at_least(0);
  schema.add("validate.mirror", mirror,
             "Test-time augmentation: average the probabilities of each image and its mirror image, in validation and "
             "in trainer predict");
  schema.add("predict.classes", predict_classes,
             "File of readable class names for trainer predict, as for trainer pack --names; unset means the training "
             "data's names");
  schema
      .add(
          "predict.top_k", top_k,
          "Number of the most probable classes that trainer predict lists; unset means all classes in a CSV table, and "
          "5 in JSON files")
      .at_least(1);
}

void Settings::weigh_classes(const std::function<std::vector<double>()>& count_samples) {
  if (!loss.needs_frequencies()) return;
  std::vector<double> counts = count_samples();
  counts.resize(model.classes.value_or(std::ssize(counts)));
  loss.balance(counts);
}

void Settings::resolve(const Description& training_data) {
  const int64_t channels = model.channels.value_or(channels_of(training_data));
  const Depth depth = Depth::of(training_data);
  if (channels != 1 && channels != 3 && !depth.is_full())
    bad_input("model.channels is {}, but must be 1 or 3 for images of 8 bits", channels);
  if (depth.is_full()) {
    std::vector<double> measured = training_data.attributes.at("band_std");
    if (!deviation.empty()) fit_to_full_depth(mean, deviation, measured, depth, 1);
    for (double& value : measured) value = std::max(value, least_deviation(depth));
    if (deviation.empty()) deviation = measured;
    if (mean.empty()) mean = training_data.attributes.at("band_mean").get<std::vector<double>>();
  }
  model.channels = channels;
  model.script.resolve(model.arch);
  model.classes = model.classes.value_or(Classes::of(training_data).count);
  resolve_per_channel("data.mean", mean, channels, 0.449, {0.485, 0.456, 0.406});
  resolve_per_channel("data.std", deviation, channels, 0.226, {0.229, 0.224, 0.225});
  train.check("data.train");
  val.check("data.val");
  loss.check(*model.classes, has_user_loss(model.arch, model.script));
  if (depth.is_full() && (train.trivial_augment || !train.rand_augment.empty()))
    bad_input("data.train.trivial_augment and rand_augment need images of 8 bits, but the data is at full depth");
}

}  // namespace lockstep::classification
