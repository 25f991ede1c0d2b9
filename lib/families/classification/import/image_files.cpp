#include "lib/families/classification/import/image_files.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/data/naming.h"
#include "lib/formats/image.h"

namespace lockstep::classification {
namespace {

class ImageFiles : public Items {
 public:
  ImageFiles(Path root, std::vector<LabelledFile> files, const Classes& classes)
      : root_(std::move(root)), files_(std::move(files)), description_(describe_files(classes)) {}

  const Description& description() const override { return description_; }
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
    constexpr int64_t kMaxFileBytes = int64_t{1} << 30;
    Array image = Array::of_text(read_file(path(item), kMaxFileBytes));
    with_context(path(item), [&] { verify_image(image.bytes); });
    return {std::move(image), Array::of_integer(files_[item].label), Array::of_text(files_[item].name)};
  }

 private:
  Path path(int64_t item) const { return root_ / files_[item].name; }

  Path root_;
  std::vector<LabelledFile> files_;
  Description description_;
};

}  // namespace

std::unique_ptr<Items> image_file_items(Path root, std::vector<LabelledFile> files, const Classes& classes) {
  return std::make_unique<ImageFiles>(std::move(root), std::move(files), classes);
}

}  // namespace lockstep::classification
