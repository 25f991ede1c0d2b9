#include "lib/families/segmentation/settings.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/data/bands.h"
#include "lib/families/segmentation/records.h"
#include "lib/family/predictor.h"

namespace lockstep::segmentation {

void Settings::declare(Schema& schema) {
  model.declare(schema);
  schema
      .add("data.bands", bands,
           "Image bands (channels) that the model receives, in order and numbered from 1; unset means all")
      .at_least(1);
  schema.add("data.mean", mean,
             "Mean that is subtracted from the pixels as they are packed (0 to 255 for 8-bit images); one value, or "
             "one per band of data.bands; unset means the training data's mean");
  schema
      .add("data.std", deviation,
           "Standard deviation that the pixels are divided by after data.mean is subtracted, one value or one per "
           "band; unset means the training data's")
      .at_least(1e-30);
  schema
      .add("data.ignore", ignore,
           "Class numbers, counted from 0, whose pixels are left out of the loss and the metrics; pixels that were "
           "packed as 255 are always left out")
      .within(0, kIgnored);
  train.declare(schema);
  generated.declare(schema);
  loss.declare(schema);
  loss.declare_balance(schema);
  loss.declare_for_masks(schema);
  schema
      .add("loss.auxiliary", auxiliary_weight,
           "isdnet only: weight of each of the four auxiliary heads' cross-entropy in the total loss")
      .at_least(0);
  schema
      .add("loss.recon", recon_weight,
           "isdnet only: weight of the reconstruction loss, the mean squared error of the reconstructed Laplacian "
           "residuals")
      .at_least(0);
  schema
      .add("loss.affinity", affinity_weight,
           "isdnet only: weight of the affinity loss, which compares position-to-position similarities of the deep "
           "features with those of the features that reconstruct the image's detail (see loss.recon)")
      .at_least(0);
  schema
      .add("validate.tile", tile,
           "Side of the square tiles that validation and trainer predict cut an image into, in pixels; unset means "
           "data.train.crop")
      .within(IsdNet::kShortestSide, 16384);
  schema.add("validate.overlap", overlap, "Minimum overlap of neighbouring tiles, as a fraction of validate.tile")
      .within(0, 0.9);
  schema
      .add("validate.absent_classes", absent_classes,
           "How mIoU treats a class that is neither in the masks nor predicted; skip leaves it out, and zero counts "
           "its IoU as 0")
      .one_of({"skip", "zero"});
  schema.add("validate.blend", blend,
             "Blend the logits of overlapping tiles with Gaussian weights; false takes each pixel from the nearest "
             "tile, which needs less memory but leaves seams");
  schema.add("validate.mirror", mirror,
             "Test-time augmentation: average the probabilities of each tile and its left-right mirror image, in "
             "validation and in trainer predict");
  schema.add("validate.mirror_vertically", mirror_vertically,
             "Test-time augmentation: also average over top-bottom mirror images, which suits aerial and microscope "
             "images");
  declare_pictures(schema, predict.pictures);
  schema.add("predict.probabilities", predict.probabilities,
             "Also write NAME.probabilities.npy, float32 [classes, height, width]");
  schema.add("predict.largest_component", predict.largest_component,
             "Keep only the largest connected component of each class except class 0, which gets the other pixels");
  schema
      .add("predict.masks", predict.masks,
           "What the pixels of a predicted mask hold: class numbers with a palette, the codes that the training masks "
           "used, or the classes' colours as RGB")
      .one_of({"numbers", "codes", "colours"});
  schema
      .add("predict.codes", predict.codes,
           "The value of each class for predict.masks=codes; unset means those that trainer pack found in --classes")
      .within(0, 65534);
}

void Settings::resolve(const Description& training_data) {
  model.script.resolve(model.arch);
  const int available = bands_of(training_data);
  for (int band = bands.empty() ? 1 : available + 1; band <= available; ++band) bands.push_back(band);
  if (std::ranges::max(bands) > available)
    bad_input("data.bands includes band {}, but the data has {} bands", std::ranges::max(bands), available);

  const Depth depth = Depth::of(training_data);
  const auto measured = [&](const char* attribute, double usual) {
    const std::vector<double> of_all = training_data.attributes.value(attribute, std::vector<double>(available, usual));
    std::vector<double> values(bands.size());
    std::ranges::transform(bands, values.begin(), [&](int64_t band) { return of_all.at(band - 1); });
    return values;
  };
  if (depth.is_full() && !deviation.empty()) fit_to_full_depth(mean, deviation, measured("band_std", 1), depth, 255);
  if (mean.empty()) mean = measured("band_mean", 128);
  if (deviation.empty()) {
    deviation = measured("band_std", 64);
    for (double& value : deviation) value = std::max(value, least_deviation(depth));
  }
  for (const auto& [key, size] : {std::pair("data.mean", mean.size()), {"data.std", deviation.size()}}) {
    if (size != 1 && size != bands.size())
      bad_input("{} has {} values, but data.bands has {}; give one value, or one per band", key, size, bands.size());
  }
  // Classification uses the scale 0 to 1 for data.std, so values copied from there are a likely mistake.
  if (!depth.is_full() && std::ranges::max(deviation) < 1)
    bad_input("data.std is at most {}, but must be on the scale 0 to 255", std::ranges::max(deviation));

  int64_t count = Classes::of(training_data).count;
  const std::vector<double> shares = training_data.attributes.value("class_shares", std::vector<double>(count, 1));
  if (std::ranges::count_if(shares, [](double share) { return share > 0; }) < 2) {
    bad_input(
        "the masks of data.path have fewer than 2 classes. The value 255 is ignored, unless a table for `pack "
        "--classes` gives it a class");
  }
  while (count > 2 && std::ranges::count(ignore, count - 1) != 0) --count;
  model.classes = model.classes.value_or(count);
  if (loss.needs_frequencies()) {
    std::vector<double> frequencies(*model.classes);
    for (int64_t label = 0; label < std::min(*model.classes, std::ssize(shares)); ++label)
      frequencies[label] = std::ranges::count(ignore, label) == 0 ? shares[label] : 0;
    loss.balance(frequencies);
  }
  loss.check(*model.classes, has_user_loss(model.arch, model.script));
  tile = tile.value_or(train.crop);
  train.check();
  model.check();
}

}  // namespace lockstep::segmentation
