#include <cmath>

#include "lib/core/error.h"
#include "lib/data/hdf5_images.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"

namespace lockstep::classification {
namespace {

/// Reads the labels, which are class numbers or one-hot rows.
std::vector<int64_t> read_labels(const Hdf5Images& images, const ImportRequest& request,
                                 const std::optional<Classes>& classes) {
  const std::string name = images.companion(request, "labels", "labels");
  if (images.file().shape(name).size() > 2)
    bad_input("'{}' has an array for each image; if those are masks, pass --masks {}", name, name);
  const std::vector<double> values = images.file().read(name, 0, images.count());
  const int64_t width = std::ssize(values) / images.count();
  std::vector<int64_t> labels;
  for (int64_t item = 0; item < images.count(); ++item) {
    const auto row = std::span(values).subspan(item * width, width);
    const bool is_one_hot = width > 1 && std::ranges::count(row, 1) == 1 && std::ranges::count(row, 0) == width - 1;
    if (!is_one_hot && (width != 1 || row[0] != std::floor(row[0]) || std::abs(row[0]) > INT32_MAX))
      bad_input("{}: its entry in '{}' is neither a class number nor one-hot", images.where(item), name);
    check_label(labels.emplace_back(is_one_hot ? std::ranges::find(row, 1) - row.begin() : std::llrint(row[0])),
                classes, images.where(item));
  }
  return labels;
}

class LabelledArrays : public Items {
 public:
  LabelledArrays(Hdf5Images images, std::vector<int64_t> labels, const Classes& classes)
      : images_(std::move(images)),
        labels_(std::move(labels)),
        description_(describe_pixels(images_.channels(), classes)) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return images_.count(); }
  int64_t typical_bytes() const override {
    return int64_t{images_.size().width} * images_.size().height * images_.channels();
  }
  uint64_t stamp(int64_t item) const override { return make_key(images_.stamp(), item); }

  Record convert(int64_t item) const override {
    return {
        Array{
            DType::uint8, {images_.size().height, images_.size().width, images_.channels()}, images_.read(item).pixels},
        Array::of_integer(labels_[item])};
  }

 private:
  Hdf5Images images_;
  std::vector<int64_t> labels_;
  Description description_;
};

Splits list(const ImportRequest& request) {
  const std::optional<Classes> given = given_classes(request);
  std::map<std::string, std::pair<Hdf5Images, std::vector<int64_t>>> found;
  Classes counted;
  for (const auto& [split, path] : find_hdf5_splits(request.source)) {
    const Hdf5Images images(path, request, found.empty() ? nullptr : &found.begin()->second.first);
    if (images.channels() != 1 && images.channels() != 3)
      bad_input("{} has images of {} channels, but a classifier takes 1 or 3", path.string(), images.channels());
    const std::vector<int64_t> labels = read_labels(images, request, given);
    counted.count = std::max(counted.count, std::ranges::max(labels) + 1);
    found.try_emplace(split, images, labels);
  }
  Splits splits;
  for (const auto& [split, arrays] : found)
    splits[split] = std::make_unique<LabelledArrays>(arrays.first, arrays.second, given.value_or(counted));
  return splits;
}

}  // namespace

Importer hdf5_importer() {
  Importer importer{"hdf5", "an HDF5 file with arrays of images and class labels, or a folder with train.h5 and val.h5",
                    hdf5_image_flags(), list};
  importer.flags.insert({{"labels", "Name of the HDF5 array that holds the images' class labels (default: labels)"},
                         {"classes", kClassesHelp}});
  return importer;
}

}  // namespace lockstep::classification
