#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/data/hdf5_images.h"
#include "lib/families/segmentation/import/pairs.h"

namespace lockstep::segmentation {
namespace {

class MaskedArrays : public Items {
 public:
  MaskedArrays(Hdf5Images images, const ImportRequest& request, const Classes& classes, bool are_black_and_white)
      : images_(std::move(images)),
        masks_(images_.open_companion(request, "masks", "masks")),
        description_(images_.depth().applied_to(describe(images_.channels(), classes))),
        survey_(make_survey(images_.channels(), classes.count, images_.depth())),
        classes_(classes.count > 0 ? classes.count : kMostClasses),
        are_black_and_white_(are_black_and_white) {
    Shape expected{size(), images_.size().height, images_.size().width};
    expected.erase(std::remove(expected.begin() + 1, expected.end(), 1), expected.end());
    if (masks_.shape != expected)
      bad_input("{} has the shape {}, but masks of class numbers would have {}", masks_.where, masks_.shape, expected);
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &survey_; }
  int64_t size() const final { return images_.count(); }
  int64_t typical_bytes() const override {
    return int64_t{images_.size().width} * images_.size().height *
           (images_.channels() * size_of(images_.depth().type) + 1);
  }
  uint64_t stamp(int64_t item) const override { return make_key(images_.stamp() + masks_.stamp, item); }

  Record convert(int64_t item) const override {
    Image mask(images_.size(), 1);
    std::ranges::transform(masks_.file->read(masks_.name, item, 1), mask.pixels.begin(), [&](double label) {
      if (are_black_and_white_ && label == 255) label = 1;
      if (label == kIgnored || label == -1) return kIgnored;
      if (label < 0 || label >= static_cast<double>(classes_) || label != std::floor(label))
        bad_input("{}: its mask has the value {}, but classes are 0 to {}, and 255 or -1 is ignored",
                  images_.where(item), label, classes_ - 1);
      return static_cast<uint8_t>(label);
    });
    return make_record(images_.read_array(item), std::move(mask), fmt::format("{}[{}]", masks_.name, item));
  }

 private:
  Hdf5Images images_;
  Hdf5Companion masks_;
  Description description_;
  Survey survey_;
  int64_t classes_;
  bool are_black_and_white_;
};

/// Whether all masks have only the values 0 and 255, and some have 255. It stops at the first other value.
bool are_black_and_white(const std::map<std::string, Hdf5Images>& splits, const ImportRequest& request) {
  bool has_white = false;
  for (const auto& [split, images] : splits) {
    const Hdf5Companion masks = images.open_companion(request, "masks", "masks");
    for (int64_t item = 0; item < images.count(); ++item) {
      for (const double value : masks.file->read(masks.name, item, 1)) {
        if (value != 0 && value != 255) return false;
        has_white = has_white || value == 255;
      }
    }
  }
  return has_white;
}

Splits list(const ImportRequest& request) {
  const Classes classes = ClassTable::from(request).classes;
  const auto arrays = Hdf5Images::of_splits(request, kFamilyName);
  const bool adds_to_more_classes =
      Depth::of_packed(request, kFamilyName) && Classes::of(request.packed_train.value()).count > 2;
  const bool is_binary = classes.count <= 2 && !adds_to_more_classes && are_black_and_white(arrays, request);
  if (is_binary) request.log.info("the masks have only the values 0 and 255, so 255 is taken as class 1");
  Splits splits;
  for (const auto& [split, images] : arrays)
    splits[split] = std::make_unique<MaskedArrays>(images, request, classes, is_binary);
  return splits;
}

}  // namespace

Importer hdf5_importer() {
  Importer importer{"hdf5",
                    "for segmentation, with --masks: an HDF5 file with arrays of images and masks, or a folder with "
                    "train.h5 and val.h5",
                    hdf5_image_flags(), list};
  importer.flags.insert(
      {{"masks", "Name of the HDF5 array that holds the images' masks, or FILE:NAME for one in another file"},
       {"classes", "Number of classes, or a file with one class name per line"}});
  return importer;
}

}  // namespace lockstep::segmentation
