#include "lib/families/segmentation/settings.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/families/segmentation/records.h"

namespace lockstep::segmentation {

void Settings::declare(Schema& schema) {
  model.declare(schema);
  schema.add("data.bands", bands, "The bands that the model sees, counted from 1; by default all").at_least(1);
  schema.add("data.mean", mean, "Subtracted from each of those, on the scale 0 to 255; by default the training data's");
  schema.add("data.std", deviation, "What they are then divided by; by default the training data's").at_least(1e-6);
  schema.add("data.ignore", ignore, "Classes of the data that count for nothing").within(0, kIgnored);
  train.declare(schema);
  generated.declare(schema);
  schema.add("loss.auxiliary", auxiliary_weight, "The weight of each of the four auxiliary heads").at_least(0);
  schema.add("loss.recon", recon_weight, "The factor on the squared error of the reconstruction").at_least(0);
  schema.add("loss.affinity", affinity_weight, "The weight of the affinity loss").at_least(0);
  schema
      .add("validate.tile", tile,
           "Validation and predict cover an image with squares of this side; by default the crop's")
      .within(IsdNet::kShortestSide, 16384);
  schema.add("validate.overlap", overlap, "The least share by which they overlap").within(0, 0.9);
  schema.add("validate.absent_classes", absent_classes, "What a class that is neither there nor predicted is in mIoU")
      .one_of({"skip", "zero"});
}

void Settings::resolve(const Description& training_data) {
  model.script.resolve(model.arch);
  const int available = bands_of(training_data);
  for (int band = bands.empty() ? 1 : available + 1; band <= available; ++band) bands.push_back(band);
  if (std::ranges::max(bands) > available)
    bad_input("data.bands has {}, but the data has {} bands", std::ranges::max(bands), available);

  const auto resolve_by_band = [&](const char* key, std::vector<double>& values, const char* attribute, double usual,
                                   double least) {
    const std::vector<double> measured =
        training_data.attributes.value(attribute, std::vector<double>(available, usual));
    if (values.empty()) {
      for (const int64_t band : bands) values.push_back(std::max(measured.at(band - 1), least));
    }
    if (values.size() != 1 && values.size() != bands.size())
      bad_input("{} has {} values, but data.bands has {}", key, values.size(), bands.size());
  };
  resolve_by_band("data.mean", mean, "band_mean", 128, 0);
  resolve_by_band("data.std", deviation, "band_std", 64, 1);
  // Classification has these on the scale 0 to 1.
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
