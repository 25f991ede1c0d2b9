#include "lib/data/preview.h"

#include "data_hdf5/shard_reader.h"
#include "lib/formats/raster.h"
#include "lib/imaging/resample.h"
#include "lib/report/page.h"

namespace lockstep {
namespace {

constexpr int64_t kSamplesOfASplit = 24;
constexpr int kMostHeight = 400;
constexpr int kMostWidth = 1600;

Image shrunk(Image image) {
  const double scale = std::min(double{kMostHeight} / image.size.height, double{kMostWidth} / image.size.width);
  if (scale >= 1) return image;
  View view = View::of_whole(image.size);
  view.resized = {std::max(1, static_cast<int>(scale * image.size.width)),
                  std::max(1, static_cast<int>(scale * image.size.height))};
  view.window = {0, 0, view.resized.width, view.resized.height};
  return resample({std::move(image)}, view);
}

}  // namespace

void write_preview(const Path& page, const Path& data, const std::vector<std::string>& splits, const Review& review) {
  std::vector<Gallery> galleries;
  for (const std::string& split : splits) {
    const ShardReader reader(data / split,
                             Manifest::parse(read_manifest_text(data, split), data / split / kManifestName));
    Gallery& gallery = galleries.emplace_back(Gallery{split});
    // Packing has shuffled the samples, so the first ones are a random choice.
    for (int64_t index = 0; index < std::min(reader.size(), kSamplesOfASplit); ++index) {
      SamplePicture picture = review.draw(reader.description(), *reader.open(index));
      gallery.pictures.push_back({{encode_png(shrunk(std::move(picture.image)))}, picture.caption});
    }
  }
  write_atomically(page, make_gallery_page("Samples of " + data.string(), galleries));
}

}  // namespace lockstep
