#include "lib/formats/idx.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"

namespace lockstep::classification {
namespace {

constexpr std::string_view kImages = "images";

struct IdxPair {
  IdxArray images;  // [N, H, W, C]
  IdxArray labels;
};

class IdxItems : public Items {
 public:
  IdxItems(IdxPair pair, const Classes& classes)
      : pair_(std::move(pair)),
        shape_(pair_.images.shape.begin() + 1, pair_.images.shape.end()),
        description_(describe_pixels(shape_.back(), classes)) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return pair_.labels.shape[0]; }
  int64_t typical_bytes() const override { return count_elements(shape_); }
  uint64_t stamp(int64_t item) const override { return hash_bytes(pixels(item), pair_.labels.values[item]); }

  Record convert(int64_t item) const override {
    const ByteView image = pixels(item);
    return {{DType::uint8, shape_, {image.begin(), image.end()}}, Array::of_integer(pair_.labels.values[item])};
  }

 private:
  ByteView pixels(int64_t item) const {
    return ByteView(pair_.images.values).subspan(item * count_elements(shape_), count_elements(shape_));
  }

  IdxPair pair_;
  Shape shape_;
  Description description_;
};

// train-images-idx3-ubyte goes with train-labels-idx1-ubyte.
Path labels_for(const Path& images) {
  std::string name = images.filename();
  if (name.find(kImages) == std::string::npos)
    bad_input("{} is not named like train-images-idx3-ubyte", images.string());
  name.replace(name.rfind(kImages), kImages.size(), "labels");
  if (const size_t at = name.rfind("idx");
      at != std::string::npos && at + 3 < name.size() && std::isdigit(name[at + 3]) != 0) {
    name[at + 3] = '1';
  }
  const Path labels = images.parent_path() / name;
  const Path other_form =
      labels.extension() == ".gz" ? Path(labels).replace_extension() : Path(labels.string() + ".gz");
  for (const Path& form : {labels, other_form}) {
    if (exists(form)) return form;
  }
  bad_input("{} has no labels: {} does not exist", images.string(), labels.string());
}

IdxPair read_pair(const Path& images, const std::optional<Classes>& classes) {
  const Path labels = labels_for(images);
  IdxPair pair{read_idx(images), read_idx(labels)};
  std::vector<int64_t>& shape = pair.images.shape;
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || (shape[3] != 1 && shape[3] != 3)) {
    bad_input("{} has the shape {}, but images are [N, H, W] or [N, H, W, 3]", images.string(), shape);
  }
  if (pair.labels.shape != std::vector{shape[0]}) {
    bad_input("{} has the shape {}, but {} has {} images", labels.string(), pair.labels.shape, images.string(),
              shape[0]);
  }
  const auto largest = std::ranges::max_element(pair.labels.values);
  check_label(*largest, classes, fmt::format("{}, item {}", labels.string(), largest - pair.labels.values.begin()));
  return pair;
}

// These data sets have no other held-out images, so their test files become the validation split.
std::string split_of(const Path& images) {
  const std::string name = images.filename();
  return name.find("train") != std::string::npos ? "train" : "val";
}

std::map<std::string, Path> find_images(const Path& source) {
  if (!is_directory(source)) return {{split_of(source), source}};
  std::map<std::string, Path> found;
  for (const auto& entry : list_folder(source)) {
    const std::string name = entry.path().filename();
    if (name.find(kImages) == std::string::npos || name.find("ubyte") == std::string::npos || entry.is_directory())
      continue;
    const auto [earlier, added] = found.emplace(split_of(entry.path()), entry.path());
    if (!added && earlier->second.string() + ".gz" != entry.path()) {
      bad_input("{} and {} would both be the split '{}'; name one file as SOURCE", earlier->second.string(),
                entry.path().string(), earlier->first);
    }
  }
  if (found.empty()) bad_input("{} has no file named like train-images-idx3-ubyte or its .gz", source.string());
  return found;
}

Splits list(const ImportRequest& request) {
  const std::optional<Classes> given = given_classes(request);
  std::map<std::string, IdxPair> pairs;
  Classes found;
  for (const auto& [split, images] : find_images(request.source)) {
    pairs[split] = read_pair(images, given);
    found.count = std::max<int64_t>(found.count, std::ranges::max(pairs[split].labels.values) + 1);
  }
  Splits splits;
  for (auto& [split, pair] : pairs) splits[split] = std::make_unique<IdxItems>(std::move(pair), given.value_or(found));
  return splits;
}

}  // namespace

Importer idx_importer() {
  return {
      "idx", "a folder of IDX files in MNIST's layout, or one IDX file of images", {{"classes", kClassesHelp}}, list};
}

}  // namespace lockstep::classification
