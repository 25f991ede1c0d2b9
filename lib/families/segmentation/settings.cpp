#include "lib/families/segmentation/settings.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/families/segmentation/records.h"

namespace lockstep::segmentation {

void Settings::declare(Schema& schema) {
  model.declare(schema);
  schema
      .add("data.bands", bands,
           "Image bands (channels) that the model receives, in order and numbered from 1; unset means all")
      .at_least(1);
  schema.add("data.mean", mean,
             "Mean that is subtracted from the pixels, which are packed as 8-bit values from 0 to 255; one value, or "
             "one per band of data.bands; unset means the training data's mean");
  schema
      .add("data.std", deviation,
           "Standard deviation that the pixels are divided by after data.mean is subtracted, one value or one per "
           "band; unset means the training data's")
      .at_least(1e-6);
  schema
      .add("data.ignore", ignore,
           "Class numbers, counted from 0, whose pixels are left out of the loss and the metrics; pixels that were "
           "packed as 255 are always left out")
      .within(0, kIgnored);
  train.declare(schema);
  generated.declare(schema);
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
}

void Settings::resolve(const Description& training_data) {
  model.script.resolve(model.arch);
  const int available = bands_of(training_data);
  for (int band = bands.empty() ? 1 : available + 1; band <= available; ++band) bands.push_back(band);
  if (std::ranges::max(bands) > available)
    bad_input("data.bands includes band {}, but the data has {} bands", std::ranges::max(bands), available);

  const auto resolve_by_band = [&](const char* key, std::vector<double>& values, const char* attribute, double usual,
                                   double least) {
    const std::vector<double> measured =
        training_data.attributes.value(attribute, std::vector<double>(available, usual));
    if (values.empty()) {
      for (const int64_t band : bands) values.push_back(std::max(measured.at(band - 1), least));
    }
    if (values.size() != 1 && values.size() != bands.size())
      bad_input("{} has {} values, but data.bands has {}; give one value, or one per band", key, values.size(),
                bands.size());
  };
  resolve_by_band("data.mean", mean, "band_mean", 128, 0);
  resolve_by_band("data.std", deviation, "band_std", 64, 1);
  // Classification uses the scale 0 to 1 for data.std, so values copied from there are a likely mistake.
  if (std::ranges::max(deviation) < 1)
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
  tile = tile.value_or(train.crop);
  train.check();
  model.check();
}

}  // namespace lockstep::segmentation
