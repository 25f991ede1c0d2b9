#include <cmath>

#include "lib/core/error.h"
#include "lib/data/bands.h"
#include "lib/data/hdf5_images.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"

namespace lockstep::classification {
namespace {

/// Reads the labels, which are class numbers, one-hot rows or text.
std::vector<std::string> read_labels(const Hdf5Images& images, const Hdf5Companion& array) {
  const std::string& name = array.name;
  if (array.shape.size() > 2)
    bad_input("'{}' has an array for each image; if those are masks, pass --masks {}", name, name);
  if (array.file->holds_text(name)) {
    if (array.shape.size() > 1) bad_input("{} has several texts for each image; expected one class name", array.where);
    return array.file->read_texts(name);
  }
  const std::vector<double> values = array.file->read(name, 0, array.file->shape(name)[0]);
  const int64_t width = std::ssize(values) / images.count();
  std::vector<std::string> labels;
  for (int64_t item = 0; item < images.count(); ++item) {
    const auto row = std::span(values).subspan(item * width, width);
    const bool is_one_hot = width > 1 && std::ranges::count(row, 1) == 1 && std::ranges::count(row, 0) == width - 1;
    if (!is_one_hot && (width != 1 || row[0] != std::floor(row[0]) || std::abs(row[0]) > INT32_MAX))
      bad_input("{}: its entry in '{}' is neither a class number nor one-hot", images.where(item), name);
    labels.push_back(std::to_string(is_one_hot ? std::ranges::find(row, 1) - row.begin() : std::llrint(row[0])));
  }
  return labels;
}

class LabelledArrays : public Items {
 public:
  LabelledArrays(Hdf5Images images, std::vector<int64_t> labels, uint64_t labels_stamp, const Classes& classes)
      : images_(std::move(images)),
        labels_(std::move(labels)),
        stamp_(images_.stamp() + labels_stamp),
        description_(images_.depth().applied_to(describe_pixels(images_.channels(), classes))),
        survey_(band_survey(images_.channels(), images_.depth())) {}

  const Survey* survey() const override { return images_.depth().is_full() ? &survey_ : nullptr; }
  const Description& description() const override { return description_; }
  int64_t size() const override { return images_.count(); }
  int64_t typical_bytes() const override {
    return int64_t{images_.size().width} * images_.size().height * images_.channels() * size_of(images_.depth().type);
  }
  uint64_t stamp(int64_t item) const override { return make_key(stamp_, item); }

  Record convert(int64_t item) const override { return {images_.read_array(item), Array::of_integer(labels_[item])}; }

 private:
  Hdf5Images images_;
  std::vector<int64_t> labels_;
  uint64_t stamp_;
  Description description_;
  Survey survey_;
};

Splits list(const ImportRequest& request) {
  const std::optional<Classes> given = given_classes(request);
  const auto arrays = Hdf5Images::of_splits(request, kFamilyName);
  std::map<std::string, std::pair<std::vector<std::string>, uint64_t>> texts_and_stamps;
  LabelTexts labels(given);
  for (const auto& [split, images] : arrays) {
    if (!images.depth().is_full() && images.channels() != 1 && images.channels() != 3)
      bad_input("{} has {} channels of 8 bits, but a classifier takes 1 or 3", images.where(0), images.channels());
    const Hdf5Companion array = images.open_companion(request, "labels", "labels");
    texts_and_stamps[split] = {read_labels(images, array), array.stamp};
    for (const std::string& text : texts_and_stamps[split].first) labels.add(text);
  }
  const Classes classes = labels.finish(request.log);
  Splits splits;
  for (const auto& [split, images] : arrays) {
    const auto& [texts, stamp] = texts_and_stamps[split];
    std::vector<int64_t> numbers(texts.size());
    for (int64_t item = 0; item < images.count(); ++item) {
      const std::string where = images.where(item);
      numbers[item] = with_context(where, [&] { return labels.number_of(texts[item]); });
      check_label(numbers[item], given, where);
    }
    splits[split] = std::make_unique<LabelledArrays>(images, std::move(numbers), stamp, classes);
  }
  return splits;
}

}  // namespace

Importer hdf5_importer() {
  Importer importer{"hdf5", "an HDF5 file with arrays of images and class labels, or a folder with train.h5 and val.h5",
                    hdf5_image_flags(), list};
  importer.flags.insert({{"labels",
                          "Name of the HDF5 array that holds the images' class labels, or FILE:NAME for one in another "
                          "file (default: labels)"},
                         {"classes", kClassesHelp}});
  return importer;
}

}  // namespace lockstep::classification
