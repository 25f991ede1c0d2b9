#include "lib/families/classification/import/image_files.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/data/bands.h"
#include "lib/data/naming.h"
#include "lib/families/classification/image_file.h"
#include "lib/formats/image.h"

namespace lockstep::classification {
namespace {

/// Decodes the whole file, at the smallest scale that can show that it is not constant.
void check_file(ByteView file, const Path& path) {
  const Size size = image_size(file);
  const Image small = decode_image_part(file, 1, {0, 0, size.width, size.height}, 8).image;
  if (std::ranges::adjacent_find(small.pixels, std::not_equal_to()) == small.pixels.end())
    note_if_constant(decode_image(file, 3).pixels, 3, path);
}

class FileItems : public Items {
 public:
  FileItems(ListedSplit listed, const Classes& classes, ImageFiles images)
      : root_(std::move(listed.root)),
        files_(std::move(listed.files)),
        images_(std::move(images)),
        description_(images_.depth.is_full() ? describe_deep_files(images_.bands, classes, images_.depth)
                                             : Depth{.range = images_.depth.range}.applied_to(describe_files(classes))),
        survey_(band_survey(images_.bands, images_.depth)) {}

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return images_.depth.is_full() ? &survey_ : nullptr; }
  int64_t size() const override { return std::ssize(files_); }

  // A power of two, so that fixing one file seldom moves the boundaries between shards.
  int64_t typical_bytes() const override {
    constexpr int64_t kLooks = 64;
    uint64_t bytes = 0;
    for (int64_t i = 0; i < kLooks; ++i) bytes += file_size(path(i * size() / kLooks));
    return static_cast<int64_t>(std::bit_ceil(bytes / kLooks));
  }

  uint64_t stamp(int64_t item) const override {
    return make_key(hash_text(files_[item].name), files_[item].label, stamp_file(path(item)));
  }

  Record convert(int64_t item) const override {
    const bool is_deep = images_.depth.is_full();
    Array image =
        is_deep ? read_at_full_depth(path(item), images_.depth) : read_as_jpeg_or_png(path(item), images_.depth);
    if (!is_deep) with_context(path(item), [&] { check_file(image.bytes, path(item)); });
    if (is_deep && image.shape[2] != images_.bands) {
      bad_input("{} has {} bands, but {} has {}; images of more than 8 bits must all have the same number of bands",
                path(item).string(), image.shape[2], images_.first.string(), images_.bands);
    }
    return {std::move(image), Array::of_integer(files_[item].label), Array::of_text(files_[item].name)};
  }

 private:
  Path path(int64_t item) const { return root_ / files_[item].name; }

  Path root_;
  std::vector<LabelledFile> files_;
  ImageFiles images_;
  Description description_;
  Survey survey_;
};

}  // namespace

std::unique_ptr<Items> image_file_items(Path root, std::vector<LabelledFile> files, const Classes& classes) {
  return std::make_unique<FileItems>(ListedSplit{std::move(root), std::move(files)}, classes, ImageFiles());
}

Splits image_file_splits(std::map<std::string, ListedSplit> listed, const Classes& classes,
                         const ImportRequest& request) {
  int64_t count = 0;
  for (const auto& [name, split] : listed) count += std::ssize(split.files);
  const auto path_of = [&](int64_t item) {
    auto split = listed.begin();
    for (; item >= std::ssize(split->second.files); ++split) item -= std::ssize(split->second.files);
    return split->second.root / split->second.files[item].name;
  };
  const ImageFiles images = survey_image_files(count, path_of, request, kFamilyName);
  if (images.depth.is_full() && images.bands > kMostChannels)
    bad_input("{} has {} bands, over the limit of {} for classification", images.first.string(), images.bands,
              kMostChannels);
  Splits splits;
  for (auto& [name, split] : listed) splits[name] = std::make_unique<FileItems>(std::move(split), classes, images);
  return splits;
}

}  // namespace lockstep::classification
