#include "lib/families/segmentation/import/pairs.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/notices.h"
#include "lib/data/naming.h"
#include "lib/data/pixel_reader.h"
#include "lib/families/segmentation/import/mask_encoding.h"

namespace lockstep::segmentation {
namespace {

/// Opens an image the way up that its mask was drawn on. That is how a viewer shows it, unless only the stored rows
/// have the mask's size.
std::unique_ptr<RasterReader> open_like_mask(const Path& path, Size mask_size) {
  auto raster = open_raster(path);
  const RasterInfo& info = raster->info();
  if (info.orientation == 1) return raster;
  if (info.orientation >= 5 && info.size == mask_size && mask_size.width != mask_size.height) {
    note_warning("EXIF orientation not applied", path,
                 fmt::format("its EXIF orientation {} is not applied, because the mask fits the image as it is stored; "
                             "trainer predict does apply it",
                             info.orientation));
    return raster;
  }
  note("EXIF orientation", path,
       fmt::format("turned upright, as its EXIF orientation {} says; --preview shows whether the mask fits",
                   info.orientation));
  return upright(std::move(raster));
}

void compare_grids(const Pair& pair, const RasterInfo& image, const RasterInfo& mask) {
  constexpr double kRounding = 0.1;
  if (mask.size != image.size) {
    bad_input("{}: the mask is {}x{}, but its image {} is {}x{}", pair.mask.string(), mask.size.width, mask.size.height,
              pair.image.string(), image.size.width, image.size.height);
  }
  if (const auto of_image = epsg_code(image), of_mask = epsg_code(mask); of_image && of_mask && of_image != of_mask) {
    note_warning("mask in another coordinate system", pair.mask,
                 fmt::format("it is in EPSG:{} and its image {} in EPSG:{}, but the two are paired pixel by pixel; put "
                             "the mask on the image's grid with gdalwarp",
                             *of_mask, pair.image.string(), *of_image));
  } else if (const auto apart = pixels_apart(image, mask); apart > kRounding) {
    note_warning(
        "shifted mask", pair.mask,
        fmt::format("by their georeferencing, it lies {:.3g} pixels from its image {}, but the two are paired pixel by "
                    "pixel; if both positions are right, put the mask on the image's grid with gdalwarp",
                    *apart, pair.image.string()));
  }
}

/// The value that each class has in the masks, or null if those are the classes' numbers.
Json legend_of(const ClassTable& table) {
  std::map<uint8_t, int64_t> first_codes;
  for (const auto& [value, label] : table.by_value) {
    if (label != kIgnored) first_codes.emplace(label, value);
  }
  if (table.encoding == ClassTable::Encoding::black_and_white || table.encoding == ClassTable::Encoding::in_alpha)
    first_codes[table.by_value.at(255)] = 255;
  if (std::ranges::all_of(first_codes, [](const auto& code) { return code.first == code.second; })) return nullptr;
  std::vector<int64_t> codes(first_codes.rbegin()->first + 1);
  for (size_t label = 0; label < codes.size(); ++label)
    codes[label] = first_codes.contains(label) ? first_codes[label] : static_cast<int64_t>(label);
  return {{"codes", codes}};
}

class PairItems : public Items {
 public:
  PairItems(std::vector<Pair> pairs, ClassTable table, ImageFiles images)
      : pairs_(std::move(pairs)),
        table_(std::move(table)),
        images_(std::move(images)),
        description_(images_.depth.applied_to(describe(images_.bands, table_.classes))),
        survey_(make_survey(images_.bands, table_.classes.count, images_.depth)) {
    description_.legend = legend_of(table_);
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
      const Path& path = pairs_[i * this->size() / kLooks].image;
      const Size size = with_context(path, [&] { return open_raster(path)->info().size; });
      bytes += int64_t{size.width} * size.height * (images_.bands * size_of(images_.depth.type) + 1);
    }
    return static_cast<int64_t>(std::bit_ceil(bytes / kLooks));
  }

  uint64_t stamp(int64_t item) const override {
    const Pair& pair = pairs_[item];
    return make_key(hash_text(pair.name), stamp_file(pair.image), stamp_file(pair.mask), table_stamp_);
  }

  Record convert(int64_t item) const override {
    const Pair& pair = pairs_[item];
    if (!exists(pair.mask)) bad_input("{} has no mask: expected {}", pair.image.string(), pair.mask.string());
    const auto mask = with_context(pair.mask, [&] { return upright(open_raster(pair.mask)); });
    PixelReader pixels = with_context(pair.image, [&] {
      return PixelReader(open_like_mask(pair.image, mask->info().size), images_.depth, pair.image);
    });
    if (pixels.info().bands != images_.bands) {
      bad_input("{} has {} bands, but {} has {}; all images must have the same number of bands", pair.image.string(),
                pixels.info().bands, images_.first.string(), images_.bands);
    }
    with_context(pair.image, [&] { pixels.check_size(); });
    compare_grids(pair, pixels.info(), mask->info());
    Image labels = with_context(pair.mask, [&] { return table_.read_mask(*mask); });
    if (const auto nodata = mask->info().nodata; nodata && *nodata != kIgnored && table_.ignores_nodata(*nodata))
      note("nodata in masks", pair.mask,
           fmt::format("it declares nodata={0}, so those pixels are ignored; if {0} is a class, list it in a table for "
                       "--classes",
                       *nodata));

    const auto ignore_gaps = [&](int y) {
      for (size_t x = 0; x < pixels.gaps().size(); ++x) {
        if (pixels.gaps()[x] != 0) labels.row(y)[x] = kIgnored;
      }
    };
    Array image = with_context(pair.image, [&] { return pixels.read_whole(ignore_gaps); });
    return make_record(std::move(image), std::move(labels), pair.name);
  }

 private:
  std::vector<Pair> pairs_;
  ClassTable table_;
  ImageFiles images_;
  Description description_;
  Survey survey_;
  Key table_stamp_ = 0;
};

Splits make_splits(PairsBySplit by_split, const ClassTable& table, const ImageFiles& images) {
  Splits splits;
  for (auto& [split, pairs] : by_split) splits[split] = std::make_unique<PairItems>(std::move(pairs), table, images);
  return splits;
}

}  // namespace

Splits pair_items(PairsBySplit by_split, ClassTable table, const ImportRequest& request) {
  std::vector<const Pair*> all;
  for (const auto& [split, pairs] : by_split) {
    for (const Pair& pair : pairs) all.push_back(&pair);
  }
  const ImageFiles images =
      survey_image_files(std::ssize(all), [&](int64_t i) { return all[i]->image; }, request, kFamilyName);
  find_mask_encoding(all, request, table);
  return make_splits(std::move(by_split), table, images);
}

Splits pair_items(PairsBySplit by_split, const ClassTable& table) {
  const Path first = by_split.begin()->second.front().image;
  const int bands = with_context(first, [&] { return open_bands(first)->info().bands; });
  return make_splits(std::move(by_split), table, {.bands = bands, .first = first});
}

}  // namespace lockstep::segmentation
