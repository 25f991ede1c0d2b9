#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/data/hdf5_images.h"
#include "lib/families/segmentation/import/pairs.h"

namespace lockstep::segmentation {
namespace {

class MaskedArrays : public Items {
 public:
  MaskedArrays(Hdf5Images images, const ImportRequest& request, const Classes& classes)
      : images_(std::move(images)),
        masks_(images_.companion(request, "masks", "masks")),
        description_(describe(images_.channels(), classes)),
        survey_(make_survey(images_.channels(), classes.count)),
        classes_(classes.count > 0 ? classes.count : kMostClasses) {
    Shape shape = images_.file().shape(masks_);
    if (shape.size() == 4 && (shape[1] == 1 || shape[3] == 1)) shape.erase(shape.begin() + (shape[1] == 1 ? 1 : 3));
    if (const Shape expected{size(), images_.size().height, images_.size().width}; shape != expected)
      bad_input("{}: '{}' has the shape {}, but masks of class numbers would have {}", request.source.string(), masks_,
                shape, expected);
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &survey_; }
  int64_t size() const final { return images_.count(); }
  int64_t typical_bytes() const override {
    return int64_t{images_.size().width} * images_.size().height * (images_.channels() + 1);
  }
  uint64_t stamp(int64_t item) const override { return make_key(images_.stamp(), item); }

  Record convert(int64_t item) const override {
    Image mask(images_.size(), 1);
    std::ranges::transform(images_.file().read(masks_, item, 1), mask.pixels.begin(), [&](double label) {
      if (label == kIgnored || label == -1) return kIgnored;
      if (label < 0 || label >= static_cast<double>(classes_) || label != std::floor(label))
        bad_input("{}: its mask has the value {}, but classes are 0 to {}, and 255 or -1 is ignored",
                  images_.where(item), label, classes_ - 1);
      return static_cast<uint8_t>(label);
    });
    return make_record(images_.read(item), std::move(mask), fmt::format("{}[{}]", masks_, item));
  }

 private:
  Hdf5Images images_;
  std::string masks_;
  Description description_;
  Survey survey_;
  int64_t classes_;
};

Splits list(const ImportRequest& request) {
  const Classes classes = ClassTable::from(request).classes;
  std::optional<Hdf5Images> first;
  Splits splits;
  for (const auto& [split, path] : find_hdf5_splits(request.source)) {
    const Hdf5Images images(path, request, first ? &*first : nullptr);
    if (!first) first = images;
    splits[split] = std::make_unique<MaskedArrays>(images, request, classes);
  }
  return splits;
}

}  // namespace

Importer hdf5_importer() {
  Importer importer{"hdf5",
                    "for segmentation, with --masks: an HDF5 file with arrays of images and masks, or a folder with "
                    "train.h5 and val.h5",
                    hdf5_image_flags(), list};
  importer.flags.insert({{"masks", "Name of the HDF5 array that holds the images' masks"},
                         {"classes", "Number of classes, or a file with one class name per line"}});
  return importer;
}

}  // namespace lockstep::segmentation
