#include "lib/families/segmentation/import/pairs.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/data/naming.h"

namespace lockstep::segmentation {
namespace {

Image read_image(const Path& path) {
  const auto raster = open_bands(path);
  const auto [width, height] = raster->info().size;
  if (int64_t{width} * height > kMaxImagePixels) {
    bad_input("the image is {}x{}, over the limit of {} pixels; cut it and its mask into pieces", width, height,
              kMaxImagePixels);
  }
  Image image({width, height}, raster->info().bands);
  for (int y = 0; y < height; ++y) raster->read_row(image.row(y));
  return image;
}

RasterInfo look_at(const Path& path) {
  return with_context(path, [&] { return open_bands(path)->info(); });
}

class PairItems : public Items {
 public:
  PairItems(std::vector<Pair> pairs, ClassTable table, Path first)
      : pairs_(std::move(pairs)),
        table_(std::move(table)),
        first_(std::move(first)),
        bands_(look_at(first_).bands),
        description_(describe(bands_, table_.classes)),
        survey_(make_survey(bands_, table_.classes.count)) {
    for (const auto& [value, label] : table_.by_value) table_stamp_ = make_key(table_stamp_, value, label);
    for (const auto& [colour, label] : table_.by_colour)
      table_stamp_ = make_key(table_stamp_, hash_bytes(colour), label);
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &survey_; }
  int64_t size() const override { return std::ssize(pairs_); }

  // A power of two, so that fixing one file seldom moves the boundaries between shards.
  int64_t typical_bytes() const override {
    constexpr int64_t kLooks = 16;
    uint64_t bytes = 0;
    for (int64_t i = 0; i < kLooks; ++i) {
      const Size size = look_at(pairs_[i * this->size() / kLooks].image).size;
      bytes += int64_t{size.width} * size.height * (bands_ + 1);
    }
    return static_cast<int64_t>(std::bit_ceil(bytes / kLooks));
  }

  uint64_t stamp(int64_t item) const override {
    const Pair& pair = pairs_[item];
    return make_key(hash_text(pair.name), stamp_file(pair.image), stamp_file(pair.mask), table_stamp_);
  }

  Record convert(int64_t item) const override {
    const Pair& pair = pairs_[item];
    Image image = with_context(pair.image, [&] { return read_image(pair.image); });
    if (image.channels != bands_) {
      bad_input("{} has {} bands, but {} has {}; all images must have the same number of bands", pair.image.string(),
                image.channels, first_.string(), bands_);
    }
    Image mask = with_context(pair.mask, [&] {
      const auto raster = open_raster(pair.mask);
      if (const Size size = raster->info().size; size != image.size) {
        bad_input("the mask is {}x{}, but its image {} is {}x{}", size.width, size.height, pair.image.string(),
                  image.size.width, image.size.height);
      }
      return table_.read_mask(*raster);
    });
    return make_record(std::move(image), std::move(mask), pair.name);
  }

 private:
  std::vector<Pair> pairs_;
  ClassTable table_;
  Path first_;
  int bands_;
  Description description_;
  Survey survey_;
  Key table_stamp_ = 0;
};

}  // namespace

Splits pair_items(std::map<std::string, std::vector<Pair>> by_split, const ClassTable& table) {
  const Path first = by_split.begin()->second.front().image;
  Splits splits;
  for (auto& [split, pairs] : by_split) splits[split] = std::make_unique<PairItems>(std::move(pairs), table, first);
  return splits;
}

}  // namespace lockstep::segmentation
